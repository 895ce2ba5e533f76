// A GGUF file, as far as its graph and its tokenizer.
#include "io/gguf.h"

#include <cstring>

#include "models/gguf/import.h"
#include "readers/fuzzing.h"

namespace trivet::test {

void read_file(std::string_view file) {
  allowing_refusal([&] {
    const SharedBytes content{bytes_of(file)};
    for (const auto& named : read_gguf(content).tensors) touch(named.second.data.bytes);
    touch(models::import_gguf(content, "", {.model_options = {{"entry", "generate"}}}));
  });
}

/// Mostly, a stretch of the header changes in place, since all that follows a change of length
/// would be misread.
std::string mutate(std::string file, std::mt19937& random) {
  constexpr size_t stretch = 8;
  const size_t end = file.rfind(".weight");
  if (end == std::string::npos || end < stretch || random() % 8 == 0)
    return mutate_bytes(std::move(file));
  char* place = file.data() + random() % end;
  if (random() % 2 == 0) {
    LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(place), stretch, stretch);
  } else {
    const int64_t number = telling_number(random);
    std::memcpy(place, &number, size_t{1} << random() % 4);
  }
  return file;
}

}  // namespace trivet::test
