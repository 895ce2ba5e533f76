#include "passes/canonicalize/find_quantised_layers.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/reference/known.h"
#include "passes/analysis/patterns.h"
#include "passes/analysis/quantised_weights.h"
#include "passes/canonicalize/quantised_convs.h"
#include "passes/canonicalize/quantised_values.h"
#include "passes/canonicalize/rounded_weights.h"

namespace trivet {
namespace {

/// Whether `node` casts the numbers that `x` stands for to a type that holds them.
bool keeps_values(const Node& node, const Quantised& x) {
  return x.rounded && (node.is(prim::cast(DType::F32)) || node.is(prim::cast(x.scale.dtype())));
}

bool is_bytes(const Quantised& x) { return size_of(x.codes.dtype()) == 1; }

Value exact_matmul(const Quantised& a, const Quantised& b) {
  const auto multiply = [&](const Dim& start, const Dim& length, DType type) {
    const auto part_of = [&](Quantised x, int64_t axis) {
      x.codes = ops::slice_axis(x.codes, x.codes.rank() + axis, start, 1, length);
      return centred(x, type);
    };
    const Value left = part_of(a, -1);
    return ops::matmul(left, part_of(b, -2));
  };
  return ops::exact_product(a.codes.dim(-1), ops::largest_centred(a) * ops::largest_centred(b),
                            multiply);
}

/// Whether its scale can wait until after a sum along `axis`, which is then one of small integers.
bool sums_integers(const Quantised& x, int64_t axis) {
  return x.scale && x.is_uniform_along(axis) && !x.rounded && is_integer(x.zero.dtype()) &&
         x.scale.dtype() == DType::F32 && std::ranges::count(x.blocks, 1) == std::ssize(x.blocks);
}

Value scaled_afterwards(const Node& matmul, const Quantised& a, const Quantised& b) {
  const auto steps = [](const Quantised& x) {
    return ops::cast(centred(x, DType::I16), DType::F32);
  };
  const Value rows = steps(a);
  const Value sums = rows.graph().copy(matmul, {rows, steps(b)});
  return sums * (a.scale * b.scale);
}

class Finder {
 public:
  explicit Finder(KeptCodes kept) : kept_(kept) {}

  Value operator()(Graph& out, const Node& node, const Values& operands) {
    if (node.is(prim::dequantise)) {
      Quantised& x = found_[node.id] = Quantised::of(node, operands);
      x.codes = with_rounding_done(x.codes);
      return written_out(x, Value(&node).dtype());
    }
    if (node.is(prim::matmul)) return multiply(out, node, operands);
    if (node.is(prim::conv)) return convolve(node, operands[0]);
    const Quantised* x = operands.empty() ? nullptr : find(node.operands[0]);
    if (x == nullptr) return {};
    if (const auto pooled = keeps_codes() ? max_pool_codes(node, *x) : std::nullopt)
      return written_out(found_[node.id] = *pooled, DType::F32);
    if (keeps_values(node, *x)) found_[node.id] = *x;
    if (const auto shown = views_operand(node) ? viewed(*x, node) : std::nullopt)
      found_[node.id] = *shown;
    return {};
  }

 private:
  const Quantised* find(Value old) const {
    const auto found = found_.find(old->id);
    const bool is_known = found != found_.end() && is_bytes(found->second);
    return is_known ? &found->second : nullptr;
  }

  bool keeps_codes() const { return kept_ != KeptCodes::None; }

  Value convolve(const Node& node, Value image) const {
    const Quantised* x = find(node.operands[0]);
    const Quantised* weights = find(node.operands[1]);
    if (weights == nullptr) return {};
    const Value exact = x == nullptr ? Value() : convolve_codes(node, *x, *weights, keeps_codes());
    return exact || kept_ != KeptCodes::All ? exact : convolve_floats(node, image, *weights);
  }

  Value multiply(Graph& out, const Node& node, const Values& operands) const {
    const Quantised* a = find(node.operands[0]);
    const Quantised* b = find(node.operands[1]);
    // With a K of 1, a dequantise node could pass for an elementwise one.
    if (b == nullptr || b->codes.dim(-2) == 1) return {};
    if (!b->scale) {
      if (a == nullptr || !a->is_uniform_along(-1) || !b->is_uniform_along(-2)) return {};
      if (!keeps_codes()) return exact_matmul(*a, *b);
    } else if (!keeps_codes()) {
      return {};
    } else if (!QuantisedWeights::of(*b)) {
      const bool can_wait = a != nullptr && sums_integers(*a, -1) && sums_integers(*b, -2);
      return can_wait ? scaled_afterwards(node, *a, *b) : Value();
    }
    const bool takes_codes = a != nullptr && a->is_uniform_along(-1);
    const Value rows = takes_codes ? ops::dequantise(*a) : operands[0];
    return out.copy(node, {rows, ops::dequantise(*b)});
  }

  KeptCodes kept_;
  std::map<size_t, Quantised> found_;  ///< By the id of the old node, in terms of the new graph.
};

}  // namespace

Graph find_quantised_layers(const Graph& graph, KeptCodes kept) {
  return rewrite(graph, Finder(kept));
}

}  // namespace trivet
