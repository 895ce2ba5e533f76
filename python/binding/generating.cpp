#include "generating.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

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
      .def_rw("ignore_eos", &Sampling::ignore_eos)
      .def_rw("speculate", &Sampling::speculate);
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

/// A long prompt takes many runs before it has a token, and meanwhile texts could neither join nor
/// leave. So the second run is stopped at its first poll, which comes before any of its work.
void run_once(const Generator& generator, std::span<Generation* const> texts,
              const RunOptions& options) {
  struct RunHasEnded : std::exception {};
  RunOptions once = options;
  once.poll = [&, runs = generator.totals().runs] {
    options.poll();
    if (generator.totals().runs != runs) throw RunHasEnded();
  };
  try {
    generator.advance(texts, once);
  } catch (const RunHasEnded&) {
    return;
  }
}

/// Makes one run, or all. Gives the new ids of those texts that have any, by their places.
std::map<size_t, Ids> advance(const Generator& generator, const std::vector<Generation*>& texts,
                              bool to_the_end) {
  const RunOptions options = interruptible();
  const nb::gil_scoped_release released;
  std::vector<size_t> known(texts.size());
  for (size_t i = 0; i < texts.size(); ++i)
    known[i] = texts[i] != nullptr ? texts[i]->ids().size() : 0;
  const auto goes_on = [](const Generation* text) { return text->finish() == Finish::NotYet; };
  run_once(generator, texts, options);
  while (to_the_end && std::ranges::any_of(texts, goes_on)) generator.advance(texts, options);
  std::map<size_t, Ids> news;
  for (size_t i = 0; i < texts.size(); ++i) {
    const std::span ids = texts[i]->ids().subspan(known[i]);
    if (!ids.empty()) news.emplace(i, Ids(ids.begin(), ids.end()));
  }
  return news;
}

auto totals(const Generator& generator) {
  const auto [runs, tokens, drafted, accepted, cache_bytes] = generator.totals();
  return std::tuple(runs, tokens, drafted, accepted, cache_bytes);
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
      .def("has_ended", [](const Generation& text) { return text.finish() != Finish::NotYet; })
      .def("has_stopped", [](const Generation& text) { return text.finish() == Finish::Stop; });
  nb::class_<Generator>(module, "Generator")
      .def(
          "__init__",
          [](Generator* self, const Model& model, std::optional<int64_t> cache_bytes) {
            new (self) Generator(model, {cache_bytes});
          },
          nb::arg("model"), nb::arg("cache_bytes").none(), WithoutGil())
      .def("totals", &totals)
      .def("advance", &advance)
      .def("context", &Generator::context)
      .def("defaults", [](const Generator& generator) { return generator.defaults(); })
      .def("start", [](const Generator& generator, const Ids& prompt,
                       const Sampling& sampling) { return generator.start(prompt, sampling); })
      .def("logits", &logits);
}

}  // namespace trivet::python
