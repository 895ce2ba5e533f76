#include "backend/cpu/passes/skip_zeros.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/gemm/microkernel.h"
#include "ir/expr/shape.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"
#include "passes/analysis/patterns.h"
#include "support/memory.h"

namespace trivet::cpu {
namespace {

bool is_zero(Value x) {
  const Value row = row_constant(x);
  return row && row->constant.size() == 1 && row->constant.load().values<float>()[0] == 0;
}

/// Whether `x` comes from a relu, by a way that keeps many of its zeros.
bool is_rectified(Value x) {
  while (views_operand(*x) || is_pool(*x)) x = x->operands[0];
  return elementwise_op(*x) == Op::Max && std::ranges::any_of(x->operands, is_zero);
}

/// The width of the weights' panels, if zeros are worth skipping in it.
std::optional<int64_t> sparse_width(const Node& matmul, const Cpu& target) {
  const Dim rows = product(part(matmul.operands[0].shape(), 0, -1));
  const Constant& weights = matmul.operands[1]->constant;
  const auto element = static_cast<int64_t>(size_of(weights.dtype()));
  // Weights that stay in the cache are read sooner than the zeros are found.
  if (proves_le(2, rows) || weights.size() * element <= target.l2_bytes) return std::nullopt;
  // A row that is always alone has half of the registers for its accumulators. Others share a
  // microkernel's width.
  const int vectors = rows == 1 ? std::min(target.vectors.registers / 2, 64 / target.lanes())
                                : choose_microkernel(target, matmul).vectors;
  const int64_t width = int64_t{vectors} * target.lanes();
  // Processors fetch lines in pairs, so skipping less saves nothing.
  return width * element >= 2 * cache_line ? std::optional(width) : std::nullopt;
}

}  // namespace

Graph skip_zeros(const Graph& graph, const Cpu& target) {
  const std::vector<int> uses = count_uses(graph);
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (!node.is(prim::matmul) || node.definition->type.dtype != DType::F32) return {};
    const Value input = node.operands[0];
    const Value weights = node.operands[1];
    // Shared weights would be stored once for each width.
    if (!weights->is(prim::constant) || weights.rank() != 2 || uses[weights->id] > 1) return {};
    const std::optional<int64_t> width = sparse_width(node, target);
    if (!width || !is_rectified(input)) return {};
    // Times a NaN or an infinity, even a zero counts.
    if (!std::isfinite(weights->constant.bound())) return {};
    return out.add(prim::matmul, operands, attr::Matmul{.sparse = width});
  });
}

}  // namespace trivet::cpu
