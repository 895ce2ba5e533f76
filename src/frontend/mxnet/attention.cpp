// The two matmuls of attention, over projections that are interleaved. Such a tensor is [time,
// batch, width], and has the query, key and value of each head side by side.
#include "ops/nn/attention.h"

#include "frontend/mxnet/operators.h"
#include "ops/tensor/shaping.h"

namespace trivet::mxnet {
namespace {

/// The `count` projections in `x`, each as [batch, heads, time, width].
Values take_apart(Value x, int64_t heads, int64_t count) {
  require(x.rank() == 3, "the projections must be [time, batch, width], not {}", x.type());
  const Dim groups = Dim(heads) * count;
  x.graph().check_equal(x.dim(2) % groups, 0, "a width of {} does not hold {} parts for {} heads",
                        {x.dim(2), count, heads});
  const Dim width = x.dim(2) / groups;
  const Value by_head = ops::reshape(x, {x.dim(0), x.dim(1), heads, width * count});
  Values parts = ops::split(by_head, 3, Dims(count, width));
  for (Value& part : parts) part = ops::transpose(part, {1, 2, 0, 3});
  return parts;
}

/// [batch * heads, queries, keys].
Value scores(Value query, Value key) {
  const Value products = ops::matmul(query, ops::transpose_matrix(key));
  const Value scaled = ops::scale_scores(products, std::nullopt, query.dim(3));
  return ops::reshape(scaled, {scaled.dim(0) * scaled.dim(1), scaled.dim(2), scaled.dim(3)});
}

Values self_scores(NodeReader& node) {
  const Values parts = take_apart(node.input(0), node.count("heads"), 3);
  return {scores(parts[0], parts[1])};
}

Values cross_scores(NodeReader& node) {
  const Value query = take_apart(node.input(0), node.count("heads"), 1)[0];
  return {scores(query, take_apart(node.input(1), node.count("heads"), 2)[0])};
}

/// The values are the last of `count` projections.
template <int64_t count>
Values mix_values(NodeReader& node) {
  const Value value = take_apart(node.input(0), node.count("heads"), count).back();
  const Dim& batch = value.dim(0);
  const Dim& heads = value.dim(1);
  const Value given = node.input(1);
  require(given.rank() == 3, "the weights must be [batch * heads, queries, keys], not {}",
          given.type());
  const Dim& queries = given.dim(1);
  const Value weights = ops::conform(given, {batch * heads, queries, value.dim(2)}, "the weights");
  const Value mixed =
      ops::matmul(ops::reshape(weights, {batch, heads, queries, value.dim(2)}), value);
  return {
      ops::reshape(ops::transpose(mixed, {2, 0, 1, 3}), {queries, batch, heads * value.dim(3)})};
}

}  // namespace

const OperatorTable attention_operators{
    {"_contrib_interleaved_matmul_encdec_qk", cross_scores},
    {"_contrib_interleaved_matmul_encdec_valatt", mix_values<2>},
    {"_contrib_interleaved_matmul_selfatt_qk", self_scores},
    {"_contrib_interleaved_matmul_selfatt_valatt", mix_values<3>},
};

}  // namespace trivet::mxnet
