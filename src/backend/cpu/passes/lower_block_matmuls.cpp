#include "backend/cpu/passes/lower_block_matmuls.h"

#include <algorithm>
#include <array>

#include "backend/cpu/gemm/block_microkernel.h"
#include "backend/cpu/passes/recode.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/block_weights.h"
#include "passes/analysis/quantised_weights.h"

namespace trivet::cpu {
namespace {

/// What makes the codes unsigned.
int64_t unsigned_shift(const QuantisedWeights& weights) {
  return weights.codes.dtype() == DType::I8 ? int64_t{1} << (weights.bits - 1) : 0;
}

/// The zeros of those codes, as bytes if all are codes themselves.
Tensor unsigned_zeros(const QuantisedWeights& weights) {
  const Tensor given = weights.zeros.cast(DType::F32).load();
  Tensor real(DType::F32, given.shape());
  Tensor bytes(DType::U8, given.shape());
  bool all_fit = true;
  for (int64_t i = 0; i < given.size(); ++i) {
    const float zero = given.values<float>()[i] + static_cast<float>(unsigned_shift(weights));
    real.values<float>()[i] = zero;
    bytes.values<uint8_t>()[i] =
        zero >= 0 && zero < 1 << weights.bits ? static_cast<uint8_t>(zero) : 0;
    all_fit &= static_cast<float>(bytes.values<uint8_t>()[i]) == zero;
  }
  return all_fit ? bytes : real;
}

BlockFormat format_of(const QuantisedWeights& weights, const Tensor& zeros) {
  BlockFormat format{
      .bits = weights.bits,
      .block = weights.has_blocks() ? weights.block : round_up(weights.depth(), BlockLayout::run),
      .mantissa = mantissa_of(weights.scales.value().dtype()),
      .zero_bits = zeros.dtype() == DType::U8 ? 8 : 32,
      .rounded = weights.rounded};
  if (zeros.dtype() != DType::U8) return format;
  const auto [least, greatest] = std::ranges::minmax(zeros.values<uint8_t>());
  if (least == greatest) {
    format.zero = least;
    format.zero_bits.reset();
  }
  return format;
}

/// Of [blocks, columns], where either axis may be 1. Past the last block, that one comes again.
const void* parameter_at(const Tensor& all, int64_t block, int64_t column) {
  const std::vector<int64_t>& shape = all.shape();
  const int64_t i = std::min(block, shape[0] - 1) * shape[1] + std::min(column, shape[1] - 1);
  return static_cast<const std::byte*>(all.data()) + i * size_of(all.dtype());
}

BlockWeights in_blocks(const QuantisedWeights& weights) {
  const Tensor zeros = unsigned_zeros(weights);
  const attr::UnpackBlocks form{format_of(weights, zeros), weights.columns(), weights.depth()};
  return BlockWeights::make(form, [=]() -> BlockWeights::WriteGroup {
    const Tensor scales = weights.scales.value().load();
    const Tensor codes = weights.codes.transposed({1, 0}).load();
    const auto shift = static_cast<uint8_t>(unsigned_shift(weights));
    return [=](const GroupWriter& to, int64_t column, int64_t group) {
      const int64_t first = group * to.layout.group;
      const auto* from = static_cast<const uint8_t*>(codes.data()) + column * form.depth + first;
      for (int64_t k = 0; k < to.layout.group; k += form.format.block) {
        const int64_t block = (first + k) / form.format.block;
        to.set(to.layout.scales, k, parameter_at(scales, block, column));
        if (to.layout.zeros) to.set(to.layout.zeros, k, parameter_at(zeros, block, column));
      }
      for (int64_t k = 0; k < to.layout.group; k += BlockLayout::run) {
        std::array<uint8_t, BlockLayout::run> run{};
        const int64_t count = std::min(BlockLayout::run, form.depth - first - k);
        for (int64_t i = 0; i < count; ++i) run[i] = from[k + i] + shift;
        to.set_codes(k, run);
      }
    };
  });
}

class Lowerer {
 public:
  Value operator()(Graph& out, const Node& node, const Values& operands) {
    if (!node.is(prim::matmul) || node.definition->type.dtype != DType::F32) return {};
    const Value table = table_of(out, operands[1]);
    if (!table) return {};
    const auto& [format, columns, depth] = table->as<attr::UnpackBlocks>();
    const int64_t whole_depth = round_up(depth, BlockLayout(format).group);
    attr::BlockMatmul form{format, columns};
    Value rows = operands[0];
    if (rows->is(prim::round_blocks)) {
      const int64_t block = rows->as<attr::RoundBlocks>().block;
      const int64_t own = block >= depth && format.block >= depth ? format.block : block;
      if (multiplies_integers(format, own)) form.row_block = own;
    }
    if (form.row_block) rows = rows->operands[0];
    return out.add(prim::block_matmul, {padded(rows, -1, whole_depth), table->operands[0]}, form);
  }

 private:
  /// The `unpack_blocks` node whose transpose has the numbers of `weights`, or null.
  Value table_of(Graph& out, Value weights) {
    if (BlockWeights::of(weights)) return weights->operands[0];
    Value& table = tables_[weights->id];  // Layers that share weights share their panels too.
    if (const auto quantised = table ? std::nullopt : QuantisedWeights::of(weights))
      table = in_blocks(*quantised).add_to(out);
    return table;
  }

  std::map<size_t, Value> tables_;
};

}  // namespace

Graph lower_block_matmuls(const Graph& graph) { return rewrite(graph, Lowerer()); }

}  // namespace trivet::cpu
