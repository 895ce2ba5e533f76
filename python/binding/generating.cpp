#include "generating.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "running.h"
#include "trivet/generator.hpp"

namespace trivet::python {
namespace {

using Ids = std::vector<int64_t>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void bind_sampling(nb::module_& module) {
  nb::class_<Sampling>(module, "Sampling")
      .def_rw("max_new_tokens", &Sampling::max_new_tokens)
      .def_rw("temperature", &Sampling::temperature)
      .def_rw("top_k", &Sampling::top_k)
      .def_rw("top_p", &Sampling::top_p)
      .def_rw("min_p", &Sampling::min_p)
      .def_rw("repetition_penalty", &Sampling::repetition_penalty)
      .def_rw("seed", &Sampling::seed)
      .def_rw("ignore_eos", &Sampling::ignore_eos);
}

std::optional<int64_t> next(Generation& text) {
  const RunOptions options = interruptible();
  const nb::gil_scoped_release released;
  return text.next(options);
}

void run_to_end(Generation& text) {
  const RunOptions options = interruptible();
  const nb::gil_scoped_release released;
  while (text.next(options)) {
  }
}

nb::object logits(const Generator& generator, const Ids& ids) {
  const RunOptions options = interruptible();
  Tensor scores = [&] {
    const nb::gil_scoped_release released;
    return generator.logits(ids, options);
  }();
  return Arrays().to_array(std::move(scores));
}

}  // namespace

void bind_generator(nb::module_& module) {
  bind_sampling(module);
  nb::class_<Generation>(module, "Generation")
      .def("next", &next)
      .def("run_to_end", &run_to_end)
      .def("ids", [](const Generation& text) { return Ids(text.ids().begin(), text.ids().end()); })
      .def("has_stopped", [](const Generation& text) { return text.finish() == Finish::Stop; });
  nb::class_<Generator>(module, "Generator")
      .def(nb::init<const Model&>(), WithoutGil())
      .def("context", &Generator::context)
      .def("defaults", [](const Generator& generator) { return generator.defaults(); })
      .def("start", [](const Generator& generator, const Ids& prompt,
                       const Sampling& sampling) { return generator.start(prompt, sampling); })
      .def("logits", &logits);
}

}  // namespace trivet::python
