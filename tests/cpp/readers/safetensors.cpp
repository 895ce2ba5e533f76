// The weights of a Hugging Face folder.
#include "io/safetensors.h"

#include <cstring>

#include "ir/graph/constant.h"
#include "readers/fuzzing.h"

namespace trivet::test {

void read_file(std::string_view file) {
  allowing_refusal([&] {
    for (const auto& named : read_safetensors({bytes_of(file)}, "the file")) {
      touch(named.second.data.bytes);
      allowing_refusal([&] { touch(Constant(named.second.floats()).cast(DType::F32).load()); });
    }
  });
}

/// Mostly, the header's length is made to follow its text.
std::string mutate(std::string file, std::mt19937& random) {
  file = mutate_text(std::move(file), random);
  const size_t end = file.rfind("}}");
  if (end != std::string::npos && end >= sizeof(uint64_t) && random() % 8 != 0) {
    const uint64_t length = end + 2 - sizeof length;
    std::memcpy(file.data(), &length, sizeof length);
  }
  return file;
}

}  // namespace trivet::test
