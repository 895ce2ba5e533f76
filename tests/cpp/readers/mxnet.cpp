// MXNet's symbols, and its files of weights.
#include "frontend/mxnet/import.h"
#include "frontend/mxnet/params.h"
#include "readers/fuzzing.h"

namespace trivet::test {

void read_file(std::string_view file) {
  allowing_refusal([&] {
    if (is_mxnet_symbol(file)) return touch(import_mxnet(file, "", {}));
    with_file(file, [](const std::string& path) {
      for (const auto& [name, tensor] : mxnet::read_params(path)) touch(tensor);
    });
  });
}

std::string mutate(std::string file, std::mt19937& random) {
  return is_mxnet_symbol(file) ? mutate_text(std::move(file), random)
                               : mutate_bytes(std::move(file));
}

}  // namespace trivet::test
