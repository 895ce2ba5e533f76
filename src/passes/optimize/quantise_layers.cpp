#include "passes/optimize/quantise_layers.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/primitives/hadamard.h"
#include "passes/analysis/lazy_constants.h"
#include "passes/analysis/patterns.h"
#include "passes/optimize/quantise_weights.h"
#include "platform/thread_pool.h"

namespace trivet {
namespace {

// Below these, rounding a row takes as long as integers would save on it.
constexpr int64_t least_depth = 64;
constexpr int64_t least_columns = 32;

/// A smaller table, such as one of positions, saves too little memory to be worth its rounding.
constexpr int64_t least_table = 1 << 20;

constexpr int64_t int4_block = 32;

bool is_large_layer(const Node& node) {
  if (!node.is(prim::matmul) || node.definition->type.dtype != DType::F32) return false;
  const Value weights = node.operands[1];
  return weights.rank() == 2 && proves_le(least_depth, weights.dim(0)) &&
         proves_le(least_columns, weights.dim(1));
}

bool looks_up_rows(const Node& node) {
  if (!node.is(prim::gather)) return false;
  const Value table = node.operands[0];
  return table->is(prim::constant) && compute_type(table.dtype()) == DType::F32 &&
         table.rank() == 2 && node.operands.size() == 2 && table->constant.size() >= least_table &&
         proves_le(least_depth, table.dim(1)) && node.as<attr::Axes>().axes.back() >= 0;
}

/// `x` before any reshapes that keep its rows. There it can be rounded by the norm that makes it.
Value as_made(Value x) {
  while (x->is(prim::reshape) && shows_whole_rows(*x) && x->operands[0].rank() >= 2)
    x = x->operands[0];
  return x;
}

Quantised codes_of(Value x, std::optional<int64_t> block, const std::optional<Tensor>& factors) {
  if (block) return ops::quantise_blocks(x, *block);
  if (!factors) return ops::quantise_rows(x);
  const Value by_channel = ops::constant(x.graph(), *factors);
  if (!is_rotated(factors->size())) return ops::quantise_rows(x * by_channel);
  // The rotation leaves a row as far below 0 as above.
  return ops::quantise_symmetrically(x.graph().add(prim::hadamard, {x, by_channel}));
}

/// `x` by way of codes: in blocks, or else in rows, after their `factors` if they have any.
Value rounded_rows(Value x, std::optional<int64_t> block, const std::optional<Tensor>& factors) {
  Quantised codes = codes_of(as_made(x), block, factors);
  for (Value* each : {&codes.codes, &codes.zero, &codes.scale}) {
    if (*each) *each = ops::reshape(*each, join(part(x.shape(), 0, -1), {each->dim(-1)}));
  }
  codes.blocks.assign(x.rank(), 1);
  codes.blocks.back() = block.value_or(1);
  return ops::dequantise(codes);
}

class Quantiser {
 public:
  Quantiser(const Graph& graph, const Quantisation& how) : how_(how) {
    find_families(graph);
    std::vector<Family*> all;
    for (auto& [ids, family] : families_) all.push_back(&family);
    // The largest go first, while the others' codes take no memory yet.
    std::ranges::sort(all, {}, [](const Family* x) { return -x->matrices[0].size(); });
    parallel_for(std::ssize(all), [&](int64_t i) {
      all[i]->rounded = how.bits == 8
                            ? quantise_to_int8(all[i]->matrices, how.pair_limit, how.after_reading)
                            : quantise_to_int4(all[i]->matrices, int4_block, how.after_reading);
    });
  }

  Value operator()(Graph& out, const Node& node, const Values& operands) {
    Value rounded;
    if (looks_up_rows(node)) rounded = look_up(out, node, operands);
    if (is_large_layer(node)) rounded = multiply(out, node, operands);
    return rounded && how_.choose ? how_.choose(out.copy(node, operands), rounded) : rounded;
  }

 private:
  using Ids = std::vector<size_t>;

  /// The float weights of the layers that read one value. Layers that share all share the family.
  struct Family {
    std::vector<Constant> matrices;
    std::optional<QuantisedLayers> rounded;
    Values nodes;  ///< In the new graph, once they are needed.
  };

  void find_families(const Graph& graph) {
    std::map<size_t, Constant> matrices;
    for (const Node& node : graph.nodes()) {
      if (!is_large_layer(node) || node.operands[1]->is(prim::dequantise)) continue;
      const size_t id = node.operands[1]->id;
      const std::optional<Constant> matrix = as_constant(node.operands[1]);
      Ids& ids = weights_by_rows_[as_made(node.operands[0])->id];
      if (!matrix || std::ranges::count(ids, id) > 0) continue;
      matrices.emplace(id, *matrix);
      ids.push_back(id);
    }
    for (const auto& [rows, ids] : weights_by_rows_) {
      if (ids.empty() || families_.contains(ids)) continue;
      for (const size_t id : ids) families_[ids].matrices.push_back(matrices.at(id));
      families_[ids].nodes.resize(ids.size());
    }
  }

  Value multiply(Graph& out, const Node& node, const Values& operands) {
    if (operands[1]->is(prim::dequantise)) return multiply_by_codes(out, node, operands);
    const Ids& ids = weights_by_rows_.at(as_made(node.operands[0])->id);
    const size_t member = std::ranges::find(ids, node.operands[1]->id) - ids.begin();
    if (member == ids.size()) return {};
    Family& family = families_.at(ids);
    if (!family.rounded) return {};
    const Value rows =
        rows_for(operands[0], how_.bits == 4 ? std::optional(int4_block) : std::nullopt,
                 family.rounded->row_factors);
    Value& weights = family.nodes[member];
    if (!weights) weights = family.rounded->weights[member].add_to(out);
    return out.copy(node, {rows, weights});
  }

  Value multiply_by_codes(Graph& out, const Node& node, const Values& operands) {
    const std::optional<QuantisedWeights> weights = QuantisedWeights::of(operands[1]);
    if (!weights || operands[0]->is(prim::dequantise) || !weights->takes_codes()) return {};
    const std::optional block =
        weights->has_blocks() ? std::optional(weights->block) : std::nullopt;
    return out.copy(node, {rows_for(operands[0], block, {}), operands[1]});
  }

  /// Siblings share them, so that they can be joined.
  Value rows_for(Value x, std::optional<int64_t> block, const std::optional<Tensor>& factors) {
    Value& rounded = rows_[{x->id, block, factors.has_value()}];
    if (!rounded) rounded = rounded_rows(x, block, factors);
    return rounded;
  }

  Value look_up(Graph& out, const Node& node, const Values& operands) {
    const auto [found, is_new] = tables_.try_emplace(operands[0]->id);
    if (const auto table =
            is_new ? quantise_table(operands[0]->constant, how_.after_reading) : std::nullopt) {
      const Value codes = out.constant(table->first);
      found->second = ops::dequantise({codes, {}, out.constant(table->second)});
    }
    if (!found->second) return {};
    return ops::cast(out.copy(node, {found->second, operands[1]}), node.definition->type.dtype);
  }

  const Quantisation& how_;
  std::map<size_t, Ids> weights_by_rows_;  ///< All by the ids of old nodes.
  std::map<Ids, Family> families_;
  // These two are by the ids of new nodes.
  std::map<std::tuple<size_t, std::optional<int64_t>, bool>, Value> rows_;
  std::map<size_t, Value> tables_;
};

}  // namespace

Graph quantise_layers(const Graph& graph, const Quantisation& how) {
  return rewrite(graph, Quantiser(graph, how));
}

}  // namespace trivet
