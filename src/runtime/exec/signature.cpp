#include "runtime/exec/signature.h"

#include <algorithm>

#include "support/join.h"
#include "support/text.h"

namespace trivet::runtime {

TensorInfo port_info(const Program& program, const Port& port) {
  TensorInfo info{port.name, port.dtype};
  for (const DimRegister size : port.shape) {
    const DimSlot& slot = program.sizes[size];
    if (slot.name.empty()) {
      info.shape.emplace_back(slot.value);
    } else {
      info.shape.emplace_back(slot.name);
    }
  }
  return info;
}

std::vector<std::string> symbol_names(const std::vector<TensorInfo>& tensors) {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : tensors) {
    for (const Size& size : tensor.shape) {
      const auto* name = std::get_if<std::string>(&size);
      if (name != nullptr && std::ranges::count(names, *name) == 0) names.push_back(*name);
    }
  }
  return names;
}

std::string type_text(const TensorInfo& info) {
  std::vector<std::string> sizes;
  for (const Size& size : info.shape) {
    const auto* name = std::get_if<std::string>(&size);
    sizes.push_back(name != nullptr ? printable(*name) : std::to_string(std::get<int64_t>(size)));
  }
  return fmt::format("{}[{}]", dtype_name(info.dtype), join_texts(sizes, ","));
}

std::string type_text(const Tensor& tensor) {
  return fmt::format("{}[{}]", dtype_name(tensor.dtype()), join_sizes(tensor.shape()));
}

std::string printable(std::string_view name) {
  const std::string quoted = quote(name);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace trivet::runtime
