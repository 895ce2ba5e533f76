#include "mxnet_files.h"

#include <nanobind/stl/filesystem.h>

#include "frontend/mxnet/operators.h"
#include "frontend/mxnet/params.h"

namespace trivet::python {
namespace {

/// The arrays may lie in one copy of the file, which they share.
nb::dict read_params(const std::filesystem::path& path) {
  nb::dict arrays;
  for (const auto& [name, tensor] : mxnet::read_params(path.string()))
    arrays[to_str(name)] = Arrays().to_array(tensor, Access::ReadOnly);
  return arrays;
}

nb::list operators() {
  nb::list names;
  for (const auto& [name, convert] : mxnet::all_operators()) names.append(to_str(name));
  return names;
}

}  // namespace

void bind_mxnet(nb::module_& module) {
  module.def("read_params", &read_params);
  module.def("mxnet_operators", &operators);
}

}  // namespace trivet::python
