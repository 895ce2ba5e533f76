#include "frontend/refuse_where.h"

#include "format/kernel_abi.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet {

// A kernel can refuse an index, so `broken` indexes a table of a single 1.
Value refuse_where(Value broken, const std::string& fault, Value x) {
  Graph& graph = x.graph();
  const Source source = graph.source();
  const Value table = ops::reshape(ops::scalar_like(x, 1), {1});
  const auto number = [&](int64_t n) { return ops::scalar(graph, make_integer(DType::I64, n)); };
  const Value index =
      ops::select(ops::broadcast_to(broken, x.shape()), number(IndexFault::refusal), number(0));
  graph.set_source({source.name, fmt::format("{}, where {}", source.op, fault)});
  const Value one = ops::take(table, index, 0);
  graph.set_source(source);
  return x.dtype() == DType::Bool ? ops::apply(Op::And, {x, one}) : x * one;
}

}  // namespace trivet
