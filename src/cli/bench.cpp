// Each model is compiled once, with its sizes left symbolic, and timed at every point of the grid
// that --dim spans. A model takes those sizes that it has, so that unlike models can share a call.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <set>
#include <utility>

#include "cli/bench_report.h"
#include "cli/commands.h"
#include "cli/open_model.h"
#include "cli/progress.h"
#include "driver/backends.h"
#include "driver/source.h"
#include "platform/file.h"
#include "runtime/exec/signature.h"
#include "runtime/exec/variants.h"
#include "support/dtype.h"

namespace trivet::cli {
namespace {

/// The last sweep varies fastest.
std::vector<SizeValues> grid(const std::vector<Sweep>& sweeps) {
  std::vector<SizeValues> points(1);
  for (const Sweep& sweep : sweeps) {
    for (const SizeValues& point : std::exchange(points, {})) {
      for (const int64_t value : sweep.values) points.emplace_back(point)[sweep.name] = value;
    }
  }
  return points;
}

std::optional<int64_t> size_named_like(const char* part, const SizeValues& dims) {
  for (const auto& [name, value] : dims) {
    if (strcasestr(name.c_str(), part) != nullptr) return value;
  }
  return std::nullopt;
}

/// The length of an axis of the first input.
std::optional<int64_t> axis_length(const Model& model, size_t axis, const SizeValues& dims) {
  if (model.inputs().empty() || axis >= model.inputs()[0].shape.size()) return std::nullopt;
  const Size& size = model.inputs()[0].shape[axis];
  if (const auto* fixed = std::get_if<int64_t>(&size)) return *fixed;
  const auto found = dims.find(std::get<std::string>(size));
  return found != dims.end() ? std::optional(found->second) : std::nullopt;
}

Case make_case(const std::string& name, const SizeValues& dims) {
  return {name, dims, size_named_like("batch", dims), size_named_like("seq", dims)};
}

/// Where the names of the sizes do not tell, goes by custom: the batch comes first, and tokens are
/// a matrix of integers.
void guess_sizes(Case& it, const Model& model, const CompileOptions& options) {
  const auto layout = options.model_options.find("layout");
  const size_t batch_axis = layout != options.model_options.end() && layout->second == "TN" ? 1 : 0;
  if (!it.batch_size) it.batch_size = axis_length(model, batch_axis, it.dims);
  const std::vector<TensorInfo>& inputs = model.inputs();
  const bool tokens = !inputs.empty() && is_integer(inputs[0].dtype) && inputs[0].shape.size() == 2;
  if (!it.sequence_length && tokens)
    it.sequence_length = axis_length(model, 1 - batch_axis, it.dims);
}

bool uses_device_memory(const std::string& model, const CompileOptions& options) try {
  const Device device = names_artifact(model)
                            ? load(model).info().device
                            : default_device(make_backend(options)->target().architecture);
  return !device.is_host();
} catch (const Error&) {
  return false;  // Its cases report the error.
}

class Bench {
 public:
  explicit Bench(const Arguments& arguments) : arguments_(arguments) {
    for (const Sweep& sweep : sweeps_) unclaimed_.insert(sweep.name);
    for (const std::string& model : arguments.models) {
      check_flags_apply(model, arguments);
      shows_gpu_ = shows_gpu_ || uses_device_memory(model, options_);
      model_width_ = std::max(model_width_, model.size());
    }
    for (const SizeValues& dims : grid(sweeps_)) {
      dims_width_ = std::max(dims_width_, dims_text(dims).size());
    }
  }

  std::vector<Case> run() && {
    for (const std::string& name : arguments_.models) {
      const std::optional<Model> model = try_open(name);
      if (!model) continue;
      const std::vector<Sweep> sweeps = claim_sweeps(*model);
      if (&name == &arguments_.models.back()) check_all_claimed(*model);
      time_grid(name, *model, grid(sweeps));
    }
    return std::move(cases_);
  }

 private:
  /// A model that does not open fails at every point.
  std::optional<Model> try_open(const std::string& name) {
    std::string reason;
    try {
      return open_model(name, options_);
    } catch (const Error& error) {
      reason = error.what();
    } catch (const std::bad_alloc&) {
      reason = "out of memory";
    }
    unclaimed_.clear();  // It may have had any of them.
    for (const SizeValues& dims : grid(sweeps_)) {
      Case it = make_case(name, dims);
      it.measurement.error = reason;
      record(it);
    }
    return std::nullopt;
  }

  std::vector<Sweep> claim_sweeps(const Model& model) {
    const std::vector<std::string> symbols = runtime::symbol_names(model.inputs());
    for (const std::string& symbol : symbols) unclaimed_.erase(symbol);
    std::vector<Sweep> own = sweeps_;
    std::erase_if(own, [&](const Sweep& it) { return std::ranges::count(symbols, it.name) == 0; });
    return own;
  }

  void check_all_claimed(const Model& last) const {
    if (unclaimed_.empty()) return;
    fail<UsageError>("--dim names {}, a size that no model has; those of {} are: {}",
                     quote(*unclaimed_.begin()), quote(arguments_.models.back()),
                     list_names(runtime::symbol_names(last.inputs())));
  }

  void time_grid(const std::string& name, const Model& model,
                 const std::vector<SizeValues>& points) {
    for (size_t i = 0; i < points.size(); ++i) {
      Case it = make_case(name, points[i]);
      guess_sizes(it, model, options_);
      {
        const Progress progress(fmt::format("timing case {} of {}", i + 1, points.size()).c_str());
        it.measurement = measure(model, it.dims, arguments_.timing, options_.executor);
      }
      record(it);
    }
  }

  void record(const Case& it) {
    if (cases_.empty()) {
      fmt::print("{:{}}  {:{}}  {:>10}  {:>8}  {:>10}  {:>8}  {:>8}{}\n", "model", model_width_,
                 "sizes", dims_width_, "median ms", "std ms", "samples/s", "GFLOP/s", "peak MiB",
                 shows_gpu_ ? "   GPU MiB" : "");
    }
    const auto& [figures, error] = it.measurement;
    fmt::print("{:{}}  {:{}}  {:>10.3f}  {:>8.3f}  {:>10.1f}  {:>8.1f}  {:>8.1f}{}\n", it.model,
               model_width_, dims_text(it.dims), dims_width_, figures.median * 1e3,
               figures.std * 1e3, it.throughput(), figures.gflops, figures.mebibytes,
               shows_gpu_ ? fmt::format("  {:>8.1f}", figures.device_mebibytes) : "");
    std::fflush(stdout);
    if (!error.empty()) fmt::print(stderr, "trivet: error: {}\n", error);
    cases_.push_back(it);
  }

  const Arguments& arguments_;
  std::vector<Sweep> sweeps_ = parse_sweeps(arguments_);
  CompileOptions options_ = parse_compile_options(arguments_);
  std::set<std::string> unclaimed_;  ///< The names in --dim that no model has had so far.
  size_t model_width_ = std::strlen("model");
  size_t dims_width_ = std::strlen("sizes");
  bool shows_gpu_ = false;
  std::vector<Case> cases_;
};

void write_text(const std::string& path, const std::string& text) {
  write_file(path, std::as_bytes(std::span(text)));
}

}  // namespace

void bench_command(const Arguments& arguments) {
  check_outputs(arguments);
  const std::vector<Case> cases = Bench(arguments).run();
  if (arguments.csv) write_text(*arguments.csv, to_csv(cases));
  if (arguments.json) write_text(*arguments.json, to_json(cases));
  const auto failures =
      std::ranges::count_if(cases, [](const Case& it) { return !it.measurement.error.empty(); });
  require<Error>(failures == 0, "{} of {} cases failed", failures, cases.size());
}

}  // namespace trivet::cli
