#include "readers/fuzzing.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "ir/graph/text.h"

namespace trivet::test {
namespace {

/// Sparse tensors and lazy constants may rightly be far larger than their files.
constexpr int64_t max_touched = 1 << 16;

std::vector<std::string_view> words_of(std::string_view text) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::vector<std::string_view> words;
  for (const auto* end = text.begin();;) {
    const auto* start = std::find_if(end, text.end(), in_word);
    if (start == text.end()) return words;
    end = std::find_if_not(start, text.end(), in_word);
    words.emplace_back(start, end);
  }
}

}  // namespace

void allowing_refusal(const std::function<void()>& read) {
  try {
    read();
  } catch (const ModelError&) {
  } catch (const InputError&) {
  }
}

void with_file(std::string_view content, const std::function<void(const std::string&)>& read) {
  static const int file = memfd_create("fuzzed", 0);
  invariant(
      ftruncate(file, 0) == 0 && pwrite(file, content.data(), content.size(), 0) == content.size(),
      "a file in memory cannot be written");
  read(fmt::format("/proc/self/fd/{}", file));
}

void touch(Bytes bytes) {
  static std::vector<std::byte> copy;
  copy.assign(bytes.begin(), bytes.end());
}

void touch(const Tensor& tensor) {
  if (tensor.size() <= max_touched)
    touch(Bytes(static_cast<const std::byte*>(tensor.data()), tensor.bytes()));
}

void touch(const Graph& graph) {
  to_text(graph);
  for (const Node& node : graph.nodes()) {
    if (node.is(prim::constant) && node.constant.size() <= max_touched) touch(node.constant.load());
  }
}

std::string mutate_bytes(std::string bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + size / 2 + 32);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

int64_t telling_number(std::mt19937& random) {
  if (random() % 3 != 0) return static_cast<int64_t>(random() % 8) - 2;
  const uint64_t power = uint64_t{1} << (random() % 4 == 0 ? 63 : random() % 64);
  const uint64_t near = power - random() % 2;
  return static_cast<int64_t>(random() % 4 == 0 ? -near : near);
}

std::string mutate_text(std::string text, std::mt19937& random) {
  std::vector<std::string_view> words = words_of(text);
  const bool wants_number = random() % 2 == 0;
  if (wants_number) std::erase_if(words, [](auto word) { return word[0] > '9'; });
  if (words.empty() || random() % 3 == 0) return mutate_bytes(std::move(text));
  const std::string_view old = words[random() % words.size()];
  const std::string other = wants_number ? std::to_string(telling_number(random))
                                         : std::string(words[random() % words.size()]);
  return text.replace(old.data() - text.data(), old.size(), other);
}

}  // namespace trivet::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  trivet::test::read_file({data, size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t max_dim, unsigned seed) {
  std::mt19937 random(seed);
  return trivet::test::mutate({data, size}, random).copy(data, max_dim);
}
