#include "driver/calibrate.h"

#include <algorithm>

#include "driver/backends.h"
#include "driver/compile.h"
#include "driver/samples.h"
#include "driver/sensitive_layers.h"
#include "io/npy.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/quantised.h"
#include "passes/optimize/quantise_convs.h"

namespace trivet {
namespace {

/// The statistics of one image's channels, over all the samples so far.
class Tally {
 public:
  explicit Tally(Value image)
      : source_(image->source),
        channels_(image.dim(-1).value()),
        totals_(statistic_count * channels_) {}

  /// A row for each statistic, with sums in place of means, and then the number of pixels.
  static Value summary_of(Value image) {
    const auto over_pixels = [](Op op, Value x) {
      return ops::reshape(ops::reduce(op, x, axis_range(0, x.rank() - 1)), {x.dim(-1)});
    };
    const Value pixels = ops::sizes(image.graph(), {product(part(image.shape(), 0, -1))}, {1});
    return ops::concat({over_pixels(Op::Min, image), over_pixels(Op::Max, image),
                        over_pixels(Op::Add, image), ops::cast(pixels, DType::F32)},
                       0);
  }

  static bool has_pixels(const Tensor& summary) { return summary.values<float>().back() != 0; }

  void add(const Tensor& summary) {
    const std::span numbers = summary.values<float>();
    if (!has_pixels(summary)) return;
    require<InputError>(is_finite(summary), "it makes {} overflow",
                        source_.op.empty() ? "an input" : to_text(source_));
    for (int64_t i = 0; i < std::ssize(totals_); ++i) {
      const double x = numbers[i];
      const auto kind = static_cast<Statistic>(i / channels_);
      if (kind == Statistic::Least) totals_[i] = std::min(totals_[i], x);
      if (kind == Statistic::Greatest) totals_[i] = std::max(totals_[i], x);
      if (kind == Statistic::Mean) totals_[i] += x;
    }
    pixels_ += numbers.back();
  }

  /// The range includes 0.
  Tensor statistics() const {
    Tensor result(DType::F32, {statistic_count, channels_});
    for (int64_t i = 0; i < std::ssize(totals_); ++i) {
      const bool is_mean = static_cast<Statistic>(i / channels_) == Statistic::Mean;
      result.values<float>()[i] =
          static_cast<float>(totals_[i] / (is_mean ? std::max(pixels_, 1.0) : 1));
    }
    return result;
  }

 private:
  Source source_;
  int64_t channels_;
  std::vector<double> totals_;
  double pixels_ = 0;
};

/// By the ids of the images.
using Tallies = std::map<size_t, Tally>;

/// Its last outputs are the summaries. A state needs the others.
Graph with_summaries(const Graph& graph, const Tallies& tallies) {
  Graph probed = remove_dead_nodes(graph);
  if (probed.origin.states.empty()) probed.remove_outputs();
  probed.output("<nothing>", ops::scalar(probed, make_scalar(DType::F32, 0)));
  for (const auto& [id, tally] : tallies)
    probed.output(fmt::format("<summary {}>", id), Tally::summary_of(Value(&probed.nodes()[id])));
  return probed;
}

/// The samples on which layers are tried. Each is run some dozen times.
class TrialSamples {
 public:
  void offer(const std::vector<Tensor>& inputs, const Model& model) {
    if (rows_left_ <= 0) return;
    const auto has_batch = [&](const TensorInfo& input) {
      return !input.shape.empty() && std::holds_alternative<std::string>(input.shape[0]) &&
             input.shape[0] == model.inputs()[0].shape.at(0);
    };
    const bool can_cut = std::ranges::all_of(model.inputs(), has_batch);
    std::vector<Tensor>& own = kept.emplace_back();
    for (const Tensor& input : inputs) {  // Its owner may fill it again.
      std::vector<int64_t> shape = input.shape();
      if (can_cut) shape[0] = std::min(shape[0], rows_left_);
      own.push_back(ArrayStream(input).take(shape));
    }
    rows_left_ -= own[0].shape().empty() ? 1 : own[0].shape()[0];
  }

  std::vector<std::vector<Tensor>> kept;

 private:
  int64_t rows_left_ = 4;
};

Tallies gather(const Graph& graph, const Calibration& calibration, const CompileOptions& options,
               TrialSamples& trials) {
  Tallies tallies;
  for (const Node& node : graph.nodes()) {
    if (can_quantise_conv(node)) tallies.try_emplace(node.operands[0]->id, node.operands[0]);
  }
  const Model model = compile(with_summaries(graph, tallies), options).with_seed(0);
  Stream stream = model.stream();
  for_samples(calibration, model, [&](const std::vector<Tensor>& inputs) {
    const std::vector<Tensor> outputs = stream.run(inputs, {options.poll});
    auto summary = outputs.end() - std::ssize(tallies);
    require<InputError>(tallies.empty() || std::any_of(summary, outputs.end(), Tally::has_pixels),
                        "its images are empty");
    for (auto& [id, tally] : tallies) tally.add(*summary++);
    trials.offer(inputs, model);
  });
  return tallies;
}

Graph with_statistics(const Graph& graph, const Tallies& tallies) {
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (!can_quantise_conv(node)) return {};
    const Value statistics = ops::constant(out, tallies.at(node.operands[0]->id).statistics());
    return out.copy(
        node, {out.add(prim::observed, {operands[0], statistics}, attr::Observed{}), operands[1]});
  });
}

Graph with_marks(const Graph& graph, const std::set<size_t>& sensitive) {
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (!sensitive.contains(node.id)) return {};
    return out.copy(
        node, {out.add(prim::observed, operands[0]->operands, attr::Observed{true}), operands[1]});
  });
}

}  // namespace

Graph calibrate(Graph graph, const CompileOptions& options) {
  if (!options.calibration) return graph;
  require<InputError>(options.precision == Precision::INT8,
                      "calibration is only for the precision int8");
  require<InputError>(graph.origin.entries.empty(),
                      "a model with several entry points takes no calibration");
  // The samples run on this machine, whatever the target is.
  CompileOptions plain{.opt_level = options.opt_level, .cache = false, .poll = options.poll};
  plain.precision = Precision::FP32;
  graph = optimize(std::move(graph), *make_backend(plain), Settings::of(plain));
  TrialSamples trials;
  graph = with_statistics(graph, gather(graph, *options.calibration, plain, trials));
  return with_marks(graph, find_sensitive_layers(graph, plain, std::move(trials.kept)));
}

}  // namespace trivet
