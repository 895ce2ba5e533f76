#include "passes/optimize/fuse_horizontally.h"

#include <algorithm>
#include <map>

#include "ir/graph/rewrite.h"
#include "ir/primitives/block_weights.h"
#include "passes/analysis/quantised_weights.h"

namespace trivet {
namespace {

/// The results lie side by side, and their users read them fastest where each starts on a vector.
constexpr int64_t column_alignment = 8;

/// A matmul with constant weights, and its bias if it has one.
struct Dense {
  Value matmul;
  Value bias;
  Value result;
  std::optional<QuantisedWeights> quantised;
  std::optional<BlockWeights> in_blocks;

  Value weights() const { return matmul->operands[1]; }
  int64_t columns() const { return matmul.dim(-1).value(); }
};

/// Matmuls of one input.
using Family = std::vector<Dense>;

class SiblingFinder {
 public:
  explicit SiblingFinder(const Graph& graph)
      : users_(graph.nodes().size()), uses_(count_uses(graph)) {
    for (const Node& node : graph.nodes()) {
      for (const Value operand : node.operands) users_[operand->id].emplace_back(&node);
    }
  }

  /// Siblings follow each other with no other anchor between, so no result is made long before it
  /// is needed.
  std::vector<Family> find(const Graph& graph) const {
    std::vector<Family> families(1);
    for (const Node& node : graph.nodes()) {
      if (node.role != Role::Anchor && !node.is_control()) continue;
      const std::optional<Dense> dense = as_dense(Value(&node));
      Family& last = families.back();
      if (!last.empty() && !(dense && are_siblings(last.back(), *dense))) families.emplace_back();
      if (dense) families.back().push_back(*dense);
    }
    std::erase_if(families, [](const Family& family) { return family.size() < 2; });
    return families;
  }

 private:
  std::optional<Dense> as_dense(Value x) const {
    if (!x->is(prim::matmul) || x.dtype() != DType::F32) return std::nullopt;
    Dense dense{x, {}, x, QuantisedWeights::of(x->operands[1]), BlockWeights::of(x->operands[1])};
    const bool is_matrix = dense.weights()->is(prim::constant) && dense.weights().rank() == 2;
    if (!is_matrix && !dense.quantised && !dense.in_blocks) return std::nullopt;
    if (uses_[x->id] == 1 && users_[x->id].size() == 1) take_bias(dense, users_[x->id][0]);
    // Any other work on the result is an epilogue, and would need a kernel of its own.
    const Values& users = users_[dense.result->id];
    const bool only_viewed =
        std::ssize(users) == uses_[dense.result->id] &&
        std::ranges::all_of(users, [](Value y) { return y->role == Role::View; });
    return only_viewed && dense.columns() % column_alignment == 0 ? std::optional(dense)
                                                                  : std::nullopt;
  }

  static void take_bias(Dense& dense, Value user) {
    if (elementwise_op(*user) != Op::Add) return;
    Value other = user->operands[user->operands[0] == dense.matmul ? 1 : 0];
    if (other->is(prim::broadcast)) other = other->operands[0];
    if (!other->is(prim::constant) || other.rank() == 0) return;
    if (other.dim(-1) != dense.columns() || other->constant.size() != dense.columns()) return;
    dense.bias = other;
    dense.result = user;
  }

  static bool are_siblings(const Dense& a, const Dense& b) {
    if (a.matmul->operands[0] != b.matmul->operands[0]) return false;
    if (a.quantised && b.quantised) return a.quantised->is_like(*b.quantised);
    if (a.in_blocks && b.in_blocks) return a.in_blocks->can_precede(*b.in_blocks);
    return a.weights()->is(prim::constant) && b.weights()->is(prim::constant) &&
           a.weights().dtype() == b.weights().dtype();
  }

  std::vector<Values> users_;
  std::vector<int> uses_;
};

/// Adding -0 changes nothing, not even a zero's sign.
Constant neutral_bias(int64_t columns) {
  const Tensor bias(DType::F32, {columns});
  std::ranges::fill(bias.values<float>(), -0.0F);
  return Constant(bias);
}

Value joined_weights(Graph& out, const Family& family) {
  if (family[0].quantised) {
    std::vector<QuantisedWeights> parts;
    for (const Dense& dense : family) parts.push_back(dense.quantised.value());
    return QuantisedWeights::concatenated(parts).add_to(out);
  }
  if (family[0].in_blocks) {
    std::vector<BlockWeights> parts;
    for (const Dense& dense : family) parts.push_back(dense.in_blocks.value());
    return ops::transpose(BlockWeights::concatenated(parts).add_to(out), {1, 0});
  }
  std::vector<Constant> matrices;
  for (const Dense& dense : family) matrices.push_back(dense.weights()->constant);
  return out.constant(Constant::concatenated(std::move(matrices), 1));
}

class HorizontalFuser {
 public:
  explicit HorizontalFuser(const Graph& graph) : families_(SiblingFinder(graph).find(graph)) {
    // Weights that also serve elsewhere would be stored twice.
    std::map<std::vector<size_t>, int> repeats;
    for (const Family& family : families_) ++repeats[weight_ids(family)];
    const std::vector<int> uses = count_uses(graph);
    std::erase_if(families_, [&](const Family& family) {
      const std::vector<size_t> ids = weight_ids(family);
      return std::ranges::any_of(ids, [&](size_t id) { return uses[id] != repeats[ids]; });
    });
  }

  Value operator()(Graph& out, const Node& node, const Values& operands) {
    if (next_ < families_.size() && &node == &*families_[next_][0].matmul) {
      merge(out, families_[next_++], operands[0]);
      out.set_source(node.source);
    }
    const auto found = results_.find(node.id);
    return found == results_.end() ? Value() : found->second;
  }

 private:
  static std::vector<size_t> weight_ids(const Family& family) {
    std::vector<size_t> ids;
    for (const Dense& dense : family) ids.push_back(dense.weights()->id);
    return ids;
  }

  void merge(Graph& out, const Family& family, Value input) {
    std::vector<Constant> biases;
    std::vector<std::string> names;
    for (const Dense& dense : family) {
      biases.push_back(dense.bias ? dense.bias->constant.reshaped({dense.columns()})
                                  : neutral_bias(dense.columns()));
      names.push_back(dense.matmul->source.name);
    }
    out.set_source({fmt::format("{}", fmt::join(names, " + ")), family[0].matmul->source.op});
    Value& weights = weights_[weight_ids(family)];
    if (!weights) weights = joined_weights(out, family);
    Value all = out.add(prim::matmul, {input, weights}, attr::Matmul{});
    if (std::ranges::any_of(family, [](const Dense& dense) { return bool(dense.bias); }))
      all = all + out.constant(Constant::concatenated(std::move(biases), 0));
    int64_t start = 0;
    for (const Dense& dense : family) {
      out.set_source(dense.result->source);
      const Dims starts = join(Dims(all.rank() - 1, 0), {start});
      results_[dense.result->id] =
          ops::slice(all, starts, Dims(all.rank(), 1), dense.result.shape());
      start += dense.columns();
    }
  }

  std::vector<Family> families_;
  size_t next_ = 0;
  std::map<std::vector<size_t>, Value> weights_;  ///< Merged, by the ids of their parts.
  std::map<size_t, Value> results_;               ///< By the id of the old node.
};

}  // namespace

Graph fuse_horizontally(const Graph& graph) { return rewrite(graph, HorizontalFuser(graph)); }

}  // namespace trivet
