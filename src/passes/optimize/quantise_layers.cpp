#include "passes/optimize/quantise_layers.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/primitives/hadamard.h"
#include "passes/analysis/lazy_constants.h"
#include "passes/analysis/patterns.h"
#include "passes/optimize/quantise_blocks.h"
#include "passes/optimize/quantise_weights.h"
#include "platform/thread_pool.h"

namespace trivet {
namespace {

// Below these, rounding a row takes as long as integers would save on it.
constexpr int64_t least_depth = 64;
constexpr int64_t least_columns = 32;

/// A smaller table, such as one of positions, saves too little memory to be worth its rounding.
constexpr int64_t least_table = 1 << 20;

/// No later layer averages the errors of a head out.
constexpr int64_t bits_of_head = 6;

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

Quantised codes_of(Value x, const std::optional<Tensor>& factors) {
  if (!factors) return ops::quantise_rows(x);
  const Value by_channel = ops::constant(x.graph(), *factors);
  if (!is_rotated(factors->size())) return ops::quantise_rows(x * by_channel);
  // The rotation leaves a row as far below 0 as above.
  return ops::quantise_symmetrically(x.graph().add(prim::hadamard, {x, by_channel}));
}

/// `x` by way of codes: in blocks, or else in rows, after their `factors` if they have any.
Value rounded_rows(Value x, std::optional<int64_t> block, const std::optional<Tensor>& factors) {
  if (block) return ops::round_blocks(x, *block);
  Quantised codes = codes_of(as_made(x), factors);
  for (Value* each : {&codes.codes, &codes.zero, &codes.scale}) {
    if (*each) *each = ops::reshape(*each, join(part(x.shape(), 0, -1), {each->dim(-1)}));
  }
  return ops::dequantise(codes);
}

/// Gives codes in place of float weights and tables, or null for those that stay as they are. It
/// takes nodes of the old graph, and adds to the new.
class WeightRounder {
 public:
  WeightRounder(const Graph& graph, const Quantisation& how) : how(how) {
    for (const Node& node : graph.nodes()) {
      if (looks_up_rows(node)) tables_.insert(node.operands[0]->constant.shape());
    }
  }
  virtual ~WeightRounder() = default;

  struct Layer {
    Value weights;
    std::optional<int64_t> block;  ///< Of the rows.
    std::optional<Tensor> row_factors;
  };
  virtual Layer layer(Graph& out, const Node& matmul) = 0;

  virtual Value table(Graph& out, Value table) {
    const auto rounded = quantise_table(table->constant, how.after_reading);
    if (!rounded) return {};
    const Value codes = out.constant(rounded->first);
    return ops::dequantise({codes, {}, out.constant(rounded->second)});
  }

 protected:
  /// A head is a layer with a column for each row of a table, as one that scores a vocabulary has.
  bool is_head(int64_t depth, int64_t columns) const { return tables_.contains({columns, depth}); }

  const Quantisation& how;

 private:
  std::set<Integers> tables_;  ///< Their shapes.
};

class Int8Rounder : public WeightRounder {
 public:
  Int8Rounder(const Graph& graph, const Quantisation& how) : WeightRounder(graph, how) {
    find_families(graph);
    std::vector<Family*> all;
    for (auto& [ids, family] : families_) all.push_back(&family);
    // The largest go first, while the others' codes take no memory yet.
    std::ranges::sort(all, {}, [](const Family* x) { return -x->matrices[0].size(); });
    // The limit makes codes coarser. The scores of a vocabulary suffer from that in every layer.
    const std::optional<int64_t> pair_limit = has_head() ? std::nullopt : how.pair_limit;
    parallel_for(std::ssize(all), [&](int64_t i) {
      all[i]->rounded = quantise_to_int8(all[i]->matrices, pair_limit, how.after_reading);
    });
  }

  Layer layer(Graph& out, const Node& matmul) override {
    const Ids& ids = weights_by_rows_.at(as_made(matmul.operands[0])->id);
    const size_t member = std::ranges::find(ids, matmul.operands[1]->id) - ids.begin();
    if (member == ids.size()) return {};
    Family& family = families_.at(ids);
    if (!family.rounded) return {};
    Value& weights = family.nodes[member];
    if (!weights) weights = family.rounded->weights[member].add_to(out);
    return {.weights = weights, .row_factors = family.rounded->row_factors};
  }

 private:
  using Ids = std::vector<size_t>;

  /// The float weights of the layers that read one value. Layers that share all share the family.
  struct Family {
    std::vector<Constant> matrices;
    std::optional<QuantisedLayers> rounded;
    Values nodes;  ///< In the new graph, once they are needed.
  };

  bool has_head() const {
    for (const auto& [ids, family] : families_) {
      for (const Constant& matrix : family.matrices) {
        if (is_head(matrix.shape()[0], matrix.shape()[1])) return true;
      }
    }
    return false;
  }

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

  std::map<size_t, Ids> weights_by_rows_;  ///< All by the ids of old nodes.
  std::map<Ids, Family> families_;
};

class Int4Rounder : public WeightRounder {
 public:
  Int4Rounder(const Graph& graph, const Quantisation& how) : WeightRounder(graph, how) {
    for (const Node& node : graph.nodes()) {
      if (!is_large_layer(node)) continue;
      if (const std::optional<Constant> matrix = as_constant(node.operands[1]))
        matrices_.emplace(node.operands[1]->id, Matrix{matrix->transposed({1, 0})});
    }
    std::vector<Matrix*> all;
    for (auto& [id, matrix] : matrices_) all.push_back(&matrix);
    parallel_for(std::ssize(all), [&](int64_t i) {
      all[i]->is_tame = is_tame(all[i]->columns);
      how.after_reading(all[i]->columns.bytes());
    });
  }

  Layer layer(Graph& out, const Node& matmul) override {
    const auto found = matrices_.find(matmul.operands[1]->id);
    if (found == matrices_.end() || !found->second.is_tame) return {};
    Matrix& matrix = found->second;
    if (!matrix.weights) matrix.weights = ops::transpose(rounded(out, matrix), {1, 0});
    return {matrix.weights, BlockLayout::run};
  }

  /// One that is tied to a head is stored once. Beside another head, it pays for that one's bits.
  Value table(Graph& out, Value table) override {
    bool has_head = false;
    for (auto& [id, matrix] : matrices_) {
      if (matrix.is_tame && matrix.columns.is_same_as(table->constant)) return rounded(out, matrix);
      has_head |= matrix.columns.shape() == table->constant.shape();
    }
    if (!has_head || !is_tame(table->constant)) return WeightRounder::table(out, table);
    return quantise_blocks(table->constant, 4, how.after_reading).add_to(out);
  }

 private:
  struct Matrix {
    Constant columns;
    bool is_tame = false;
    // In the new graph, once they are needed.
    Value rounded;
    Value weights;
  };

  Value rounded(Graph& out, Matrix& matrix) const {
    const Integers& shape = matrix.columns.shape();
    const int64_t bits = is_head(shape[1], shape[0]) ? bits_of_head : 4;
    if (!matrix.rounded)
      matrix.rounded = quantise_blocks(matrix.columns, bits, how.after_reading).add_to(out);
    return matrix.rounded;
  }

  std::map<size_t, Matrix> matrices_;  ///< By the ids of old nodes.
};

class Quantiser {
 public:
  Quantiser(const Quantisation& how, WeightRounder& rounder) : how_(how), rounder_(rounder) {}

  Value operator()(Graph& out, const Node& node, const Values& operands) {
    Value rounded;
    if (looks_up_rows(node)) rounded = look_up(out, node, operands);
    if (is_large_layer(node)) rounded = multiply(out, node, operands);
    return rounded && how_.choose ? how_.choose(node, out.copy(node, operands), rounded) : rounded;
  }

 private:
  /// Weights that are codes already stay as they are, and the rows are rounded to fit.
  static WeightRounder::Layer as_it_is(Value weights) {
    const std::optional<QuantisedWeights> codes = QuantisedWeights::of(weights);
    if (!codes || !codes->takes_codes()) return {};
    return {weights, codes->has_blocks() ? std::optional(codes->block) : std::nullopt};
  }

  Value multiply(Graph& out, const Node& node, const Values& operands) {
    const bool has_codes = operands[1]->is(prim::dequantise);
    if (operands[0]->is(prim::round_blocks) || (has_codes && operands[0]->is(prim::dequantise)))
      return {};
    const auto [weights, block, factors] =
        has_codes ? as_it_is(operands[1]) : rounder_.layer(out, node);
    if (!weights) return {};
    // Siblings share their rows, so that they can be joined.
    Value& rows = rows_[{operands[0]->id, block, factors.has_value()}];
    if (!rows) rows = rounded_rows(operands[0], block, factors);
    return out.copy(node, {rows, weights});
  }

  Value look_up(Graph& out, const Node& node, const Values& operands) {
    const auto [found, is_new] = tables_.try_emplace(operands[0]->id);
    if (is_new) found->second = rounder_.table(out, node.operands[0]);
    if (!found->second) return {};
    return ops::cast(out.copy(node, {found->second, operands[1]}), node.definition->type.dtype);
  }

  const Quantisation& how_;
  WeightRounder& rounder_;
  // These two are by the ids of new nodes.
  std::map<std::tuple<size_t, std::optional<int64_t>, bool>, Value> rows_;
  std::map<size_t, Value> tables_;
};

}  // namespace

Graph quantise_layers(const Graph& graph, const Quantisation& how) {
  const auto round_by = [&](WeightRounder&& rounder) {
    return rewrite(graph, Quantiser(how, rounder));
  };
  return how.bits == 8 ? round_by(Int8Rounder(graph, how)) : round_by(Int4Rounder(graph, how));
}

}  // namespace trivet
