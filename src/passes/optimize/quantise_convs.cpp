#include "passes/optimize/quantise_convs.h"

#include <algorithm>
#include <numeric>

#include <ranges>
#include "ir/graph/rewrite.h"
#include "ir/reference/known.h"
#include "passes/analysis/estimates.h"
#include "passes/analysis/patterns.h"
#include "passes/optimize/quantise_filters.h"
#include "platform/thread_pool.h"

namespace trivet {
namespace {

/// With fewer, an image is a model's raw input.
constexpr int64_t least_channels_of_features = 8;

struct Layer {
  Value conv;
  Value image;
  ConvPlan plan;
  std::optional<ImageSteps> steps;
  QuantisedFilters filters;
};

/// By the id of the convolution.
using Layers = std::map<size_t, Layer>;

std::optional<Layer> plan_layer(const Node& conv, const Quantisation& how) {
  if (!how.plan_conv) return std::nullopt;
  Layer layer{Value(&conv), conv.operands[0], how.plan_conv(conv)};
  if (layer.plan == ConvPlan::Floats || !is_tame(conv.operands[1]->constant)) return std::nullopt;
  if (!layer.image->is(prim::observed)) {
    const bool suits = layer.image.rank() > 3 && layer.image.dim(1) != 1 &&
                       proves_le(least_channels_of_features, layer.image.dim(-1));
    return suits ? std::optional(layer) : std::nullopt;
  }
  if (layer.image->as<attr::Observed>().sensitive) return std::nullopt;
  layer.steps = ImageSteps::of(layer.image->operands[1]->constant.load());
  layer.image = layer.image->operands[0];
  return layer.steps ? std::optional(layer) : std::nullopt;
}

Layers plan_layers(const Graph& graph, const Quantisation& how) {
  Layers layers;
  std::vector<Layer*> all;
  double left_to_spare = work_to_spare(graph);
  for (const Node& node : graph.nodes()) {
    if (!can_quantise_conv(node)) continue;
    left_to_spare -= work_of_conv(node);
    const std::optional<Layer> layer = plan_layer(node, how);
    if (layer && (layer->steps || left_to_spare < 0))
      all.push_back(&layers.emplace(node.id, *layer).first->second);
  }
  parallel_for(std::ssize(all), [&](int64_t i) {
    Layer& layer = *all[i];
    const Constant& weights = layer.conv->operands[1]->constant;
    const bool is_limited = layer.plan == ConvPlan::CodesInLimitedPairs;
    layer.filters = quantise_filters(weights, layer.conv->as<attr::Conv>().groups, layer.steps,
                                     is_limited ? how.pair_limit : std::nullopt);
    how.after_reading(weights.bytes());
  });
  return layers;
}

/// Whether `x` follows a ReLU.
bool is_never_negative(Value x) {
  const std::optional<Op> op = elementwise_op(*x);
  if (op == Op::Max || op == Op::Min) {
    const std::optional<Scalar> bound = ops::present_scalar(x->operands[1]);
    return bound && bound->real >= 0 && (op == Op::Max || is_never_negative(x->operands[0]));
  }
  // Not through nested ones, which could take exponential time.
  const auto is_rectified = [](Value y) { return !y->is(prim::concat) && is_never_negative(y); };
  return (x->is(prim::pool(Op::Max)) || x->is(prim::concat)) &&
         std::ranges::all_of(x->operands, is_rectified);
}

Value row_of(Graph& graph, std::span<const float> numbers) {
  const Tensor row(DType::F32, {std::ssize(numbers)});
  std::ranges::copy(numbers, row.values<float>().begin());
  return ops::constant(graph, row);
}

/// Codes of the new graph, and what they stand for.
struct Coded {
  Value decoded() const {
    const Value wide = ops::cast(codes, DType::F32);
    const Value centred = steps->zero == 0 ? wide : wide - static_cast<double>(steps->zero);
    return centred * row_of(codes.graph(), steps->steps);
  }

  Value codes;
  const ImageSteps* steps;
};

class ConvQuantiser {
 public:
  ConvQuantiser(const Graph& graph, const Layers& layers, const Quantisation& how)
      : layers_(layers),
        how_(how),
        uses_(count_uses(graph)),
        needs_floats_(find_escaping(graph)),
        made_(uses_.size()) {
    for (const auto& [id, layer] : layers) {
      if (layer.steps) steps_[layer.image->id] = &*layer.steps;
    }
    std::vector<bool> is_read_unrounded(uses_.size());
    for (const NamedValue& output : graph.outputs()) is_read_unrounded[output.value->id] = true;
    for (const Node& node : std::views::reverse(graph.nodes())) {
      // A residual may come from codes if the sum is rounded or pooled in any case.
      const bool blurs = layers.contains(node.id) || is_pool(node) ||
                         ((node.role == Role::Elementwise || node.is(prim::observed)) &&
                          !is_read_unrounded[node.id]);
      const bool takes_codes =
          blurs && (node.role != Role::Elementwise || elementwise_op(node) == Op::Add ||
                    node.is(prim::observed));
      for (const Value x : node.operands) {
        if (!blurs) is_read_unrounded[x->id] = true;
        if (!takes_codes) needs_floats_[x->id] = true;
      }
    }
  }

  Value operator()(Graph& out, const Node& node, const Values& operands) {
    for (size_t i = 0; i < operands.size(); ++i) made_[node.operands[i]->id] = operands[i];
    if (node.is(prim::observed)) return operands[0];
    if (const auto found = layers_.find(node.id); found != layers_.end()) {
      const Value rounded = convolve(found->second, operands[0]);
      made_[node.id] = how_.choose ? how_.choose(node, out.copy(node, operands), rounded) : rounded;
    } else if (const std::optional<Coded> pooled = pool_codes(node)) {
      made_[node.id] = shared_.emplace(node.id, *pooled).first->second.decoded();
    } else {
      made_[node.id] = out.copy(node, operands);
    }
    if (!steps_.contains(node.id) || needs_floats_[node.id] || how_.choose) return made_[node.id];
    const Coded coded{codes_of(Value(&node)), steps_.at(node.id)};
    return shared_.insert_or_assign(node.id, coded).first->second.decoded();
  }

 private:
  std::optional<Coded> pool_codes(const Node& node) const {
    if (!is_max_pool(node) || !shared_.contains(node.operands[0]->id)) return std::nullopt;
    const Coded& x = shared_.at(node.operands[0]->id);
    return Coded{x.codes.graph().copy(node, {x.codes}), x.steps};
  }

  static bool is_max_pool(const Node& node) {
    return node.is(prim::pool(Op::Max)) && always_meets_a_pixel(Window::of(node));
  }

  /// Of an image that calibration has observed.
  Value codes_of(Value old) {
    Value& codes = codes_[old->id];
    if (!codes) codes = round(old, steps_.at(old->id)->steps, steps_.at(old->id)->zero);
    return codes;
  }

  Value round(Value old, std::span<const float> steps, int64_t zero) const {
    Graph& out = made_[old->id].graph();
    const bool joins_channels =
        old->is(prim::concat) && old->as<attr::Concat>().axis == old.rank() - 1;
    const auto is_own = [&](Value x) { return uses_[x->id] == 1 && x.dim(-1).is_constant(); };
    const bool goes_back =
        (is_max_pool(*old) || joins_channels) && std::ranges::all_of(old->operands, is_own);
    if (goes_back && !needs_floats_after(old) && !shared_.contains(old->id)) {
      Values parts;
      for (const Value part : old->operands) {
        parts.push_back(round(part, steps.first(part.dim(-1).value()), zero));
        steps = steps.subspan(part.dim(-1).value());
      }
      return out.copy(*old, parts);
    }
    std::vector<float> inverses;
    for (const float step : steps) inverses.push_back(1 / step);
    const Value x = made_[old->id] * row_of(out, inverses);
    return ops::quantise(x, zero == 0 ? Value() : ops::scalar_like(x, static_cast<double>(zero)),
                         DType::U8);
  }

  /// Whether the float image is stored in any case, so that rounding its parts would gain nothing.
  bool needs_floats_after(Value old) const {
    return steps_.contains(old->id) && needs_floats_[old->id];
  }

  /// By the range of each image.
  Quantised round_as_it_runs(Value old, Value x) {
    const auto [found, is_new] = ranged_.try_emplace(old->id);
    const auto maximum =
        [](Value bits) {  // By way of each line's, so that many threads can share the work.
          return ops::reduce(Op::Max, ops::reduce(Op::Max, bits, axis_range(2, bits.rank())), {1});
        };
    if (is_new) found->second = ops::quantise_by_range(x, maximum, is_never_negative(old));
    return found->second;
  }

  Value convolve(const Layer& layer, Value image) {
    Graph& out = image.graph();
    Quantised x;
    if (layer.steps) {
      x.codes = codes_of(layer.image);
      x.zero = ops::scalar_like(x.codes, static_cast<double>(layer.steps->zero));
    } else {
      x = round_as_it_runs(layer.image, image);
    }
    const Value rows = ops::dequantise({x.codes, x.zero});
    const Value sums =
        out.copy(*layer.conv, {rows, ops::dequantise({ops::constant(out, layer.filters.codes)})});
    const Value y = ops::cast(sums, DType::F32) * ops::constant(out, layer.filters.scales);
    return x.scale ? y * x.scale : y + ops::constant(out, layer.filters.offsets);
  }

  const Layers& layers_;
  const Quantisation& how_;
  // All are by the ids of old nodes.
  std::vector<int> uses_;
  std::vector<bool> needs_floats_;  ///< Some reader must not get the image by way of its codes.
  Values made_;
  std::map<size_t, const ImageSteps*> steps_;
  std::map<size_t, Value> codes_;
  std::map<size_t, Coded> shared_;  ///< The images that all their readers take as codes.
  std::map<size_t, Quantised> ranged_;
};

}  // namespace

bool can_quantise_conv(const Node& node) {
  if (!node.is(prim::conv) || !is_gemm(node) || node.definition->type.dtype != DType::F32)
    return false;
  const Value weights = node.operands[1];
  const Dim depth = product(part(weights.shape(), 0, -1));
  return weights->is(prim::constant) && weights->constant.size() > 0 && depth != 1 &&
         proves_le(depth, max_exact_depth);
}

double work_of_conv(const Node& conv) {
  const std::vector<int64_t> shape = typical_shape(Value(&conv));
  return std::accumulate(shape.begin(), shape.end() - 1,
                         static_cast<double>(conv.operands[1]->constant.size()), std::multiplies());
}

double work_to_spare(const Graph& graph) {
  double total = 0;
  for (const Node& node : graph.nodes()) total += can_quantise_conv(node) ? work_of_conv(node) : 0;
  return total / 10;
}

Graph quantise_convs(const Graph& graph, const Quantisation& how) {
  const Layers layers = plan_layers(graph, how);
  return rewrite(graph, ConvQuantiser(graph, layers, how));
}

}  // namespace trivet
