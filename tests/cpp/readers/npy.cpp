// NumPy's .npy files, alone and in an .npz.
#include "io/npy.h"

#include <algorithm>
#include <cstring>

#include "io/npz.h"
#include "readers/fuzzing.h"

namespace trivet::test {

void read_file(std::string_view file) {
  allowing_refusal([&] {
    if (file.starts_with("PK")) {
      return with_file(file, [](const std::string& path) {
        for (const auto& [name, tensor] : read_npz(path)) touch(tensor);
      });
    }
    touch(read_npy(file.size(), [&](std::span<std::byte> bytes) {
      std::copy_n(bytes_of(file).begin(), bytes.size(), bytes.begin());
      file.remove_prefix(bytes.size());
    }));
  });
}

/// Mostly, the header's length is made to follow its text.
std::string mutate(std::string file, std::mt19937& random) {
  if (!file.starts_with("\x93NUMPY\x01")) return mutate_bytes(std::move(file));
  constexpr size_t header_start = 10;
  file = mutate_text(std::move(file), random);
  const size_t end = file.find('\n', header_start);
  if (end != std::string::npos && random() % 8 != 0) {
    const auto length = static_cast<uint16_t>(end + 1 - header_start);
    std::memcpy(&file[header_start - sizeof length], &length, sizeof length);
  }
  return file;
}

}  // namespace trivet::test
