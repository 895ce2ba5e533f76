#include "profiles.h"

#include <nanobind/stl/filesystem.h>

#include "running.h"
#include "trivet/profile.hpp"

namespace trivet::python {
namespace {

using Path = std::filesystem::path;

Profile profile(const Model& model, nb::handle inputs) {
  Arrays arrays;
  const std::vector<Tensor> tensors = model.order_inputs(arrays.to_tensors(inputs));
  const nb::gil_scoped_release released;
  return model.profile(tensors, interruptible(arrays));
}

/// Each has the fields of a `trivet.ProfileRow`.
nb::list to_tuples(const std::vector<ProfileRow>& rows) {
  nb::list tuples;
  for (const ProfileRow& row : rows) {
    nb::list sources;
    for (const std::string& source : row.sources) sources.append(to_str(source));
    tuples.append(nb::make_tuple(to_str(row.kernel), nb::tuple(sources), row.calls, row.flops,
                                 row.bytes, row.time, row.share, row.gflops, row.gbps,
                                 row.memory_bound, row.limit_share));
  }
  return tuples;
}

}  // namespace

void bind_profiles(nb::module_& module) {
  nb::class_<Profile>(module, "Profile")
      .def_ro("runs", &Profile::runs)
      .def_ro("time", &Profile::time)
      .def("limits",
           [](const Profile& it) {
             const auto& [threads, gflops, tile_gflops, gbps, integer_gflops] = it.limits;
             return nb::make_tuple(threads, gflops, tile_gflops, gbps, integer_gflops);
           })
      .def("kernels", [](const Profile& it) { return to_tuples(it.kernels); })
      .def("launches", [](const Profile& it) { return to_tuples(it.launches); })
      .def("table", [](const Profile& it) { return to_str(to_text(it)); })
      .def("save_trace", [](const Profile& it, const Path& path) { save_trace(it, path); })
      .def("save_html", [](const Profile& it, const Path& path) { save_html(it, path); });
  module.def("profile", &profile);
}

}  // namespace trivet::python
