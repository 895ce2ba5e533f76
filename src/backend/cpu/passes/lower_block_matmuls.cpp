#include "backend/cpu/passes/lower_block_matmuls.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "backend/cpu/gemm/microkernel.h"
#include "backend/cpu/gemm/microkernels/f32.h"
#include "backend/cpu/passes/recode.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/block_matmul.h"
#include "ir/reference/known.h"
#include "passes/analysis/quantised_weights.h"
#include "support/memory.h"

namespace trivet::cpu {
namespace {

/// What makes the codes unsigned.
int64_t unsigned_shift(const QuantisedWeights& weights) {
  return weights.codes.dtype() == DType::I8 ? int64_t{1} << (weights.bits - 1) : 0;
}

/// The zeros of those codes, as bytes if all fit one.
Constant unsigned_zeros(const QuantisedWeights& weights) {
  if (weights.zeros.dtype() == DType::U8 && unsigned_shift(weights) == 0) return weights.zeros;
  const Tensor given = weights.zeros.cast(DType::F32).load();
  const Tensor bytes(DType::U8, given.shape());
  bool all_fit = true;
  for (int64_t i = 0; i < given.size(); ++i) {
    const float zero = given.values<float>()[i] += static_cast<float>(unsigned_shift(weights));
    bytes.values<uint8_t>()[i] = zero >= 0 && zero <= 255 ? static_cast<uint8_t>(zero) : 0;
    all_fit &= static_cast<float>(bytes.values<uint8_t>()[i]) == zero;
  }
  return Constant(all_fit ? bytes : given);
}

/// How the rows are multiplied.
struct Method {
  const MicrokernelType* type = &f32_microkernel;
  std::optional<int64_t> streak;
};

/// In float, unless the rows are int8 in the weights' blocks, and the centred weights fit int8.
Method choose_method(Value rows, const QuantisedWeights& weights, const Constant& zeros,
                     const Cpu& target) {
  if (!rows->is(prim::dequantise) || zeros.dtype() != DType::U8 || weights.rounded) return {};
  const Quantised a = Quantised::of(*rows);
  const Dims blocks = join(part(rows.shape(), 0, -1), {ceil_div(rows.dim(-1), weights.block)});
  if (a.codes.dtype() != DType::I8 || a.rounded || a.blocks.back() != weights.block ||
      weights.block % QuantisedWeights::block_unit != 0 || a.scale.shape() != blocks ||
      !ops::is_all_zero(a.zero))
    return {};
  const Tensor loaded = zeros.load();
  const auto [least, greatest] = std::ranges::minmax(loaded.values<uint8_t>());
  const int64_t highest = (int64_t{1} << weights.bits) - 1 - least;
  if (greatest > 128 || highest > 127) return {};
  // Each step adds two weights to a sum, and a streak lies within a block.
  const auto safe = static_cast<uint64_t>(streak_limit / 2 / std::max<int64_t>(greatest, highest));
  const MicrokernelType& type = integer_microkernel_for(target, safe > 0);
  if (!type.has_streaks) return {&type};
  return {&type, std::gcd<int64_t, int64_t>(std::bit_floor(safe), weights.block / type.kr)};
}

/// Gives each byte a second code, from `kr` rows further on.
Constant paired(const Constant& codes, int64_t kr) {
  const int64_t run = kr * codes.shape()[1];
  return {DType::U8, {codes.shape()[0] / 2, codes.shape()[1]}, [codes, run](std::byte* to) {
            const Tensor all = codes.load();
            const auto* from = static_cast<const std::byte*>(all.data());
            for (int64_t done = 0; done < all.size(); done += 2 * run, to += run) {
              for (int64_t i = 0; i < run; ++i) to[i] = from[done + i] | from[done + run + i] << 4;
            }
          }};
}

/// In panels, or as one element if all are the same.
Constant packed_parameters(const Constant& parameters, int64_t columns, int64_t width) {
  const Tensor all = parameters.load();
  const std::span bytes(static_cast<const std::byte*>(all.data()), all.bytes());
  const size_t size = size_of(all.dtype());
  if (std::ranges::equal(bytes.subspan(size), bytes.first(bytes.size() - size)))
    return Constant(parameters.sliced({0, 0}, {1, 1}, {1, 1}).reshaped({1, 1, 1, 1}).load());
  return parameters.stretched({parameters.shape()[0], columns}).packed(1, width);
}

class Lowerer {
 public:
  explicit Lowerer(const Cpu& target) : target_(target) {}

  Value operator()(Graph& out, const Node& node, const Values& operands) {
    if (!node.is(prim::matmul) || node.definition->type.dtype != DType::F32) return {};
    const std::optional<QuantisedWeights> weights = QuantisedWeights::of(operands[1]);
    if (!weights) return {};
    const Constant zeros = unsigned_zeros(*weights);
    const Method method = choose_method(operands[0], *weights, zeros, target_);
    const MicrokernelType& type = *method.type;
    const bool has_codes = is_integer(type.a);
    const int64_t depth =
        round_up(weights->depth(), has_codes ? weights->block : QuantisedWeights::block_unit);
    Values& packed = packed_[{operands[1]->id, &type}];
    if (packed.empty()) packed = pack(out, *weights, zeros, type, depth);
    Values all = packed;
    if (!has_codes) {
      all.insert(all.begin(), padded(operands[0], -1, depth));
    } else {
      const Quantised a = Quantised::of(*operands[0]);
      const auto zero = static_cast<double>(zero_of_rows(type.a));
      Value& rows = rows_[{operands[0]->id, &type}];
      if (!rows) rows = padded(recoded(a.codes, type.a), -1, depth, zero);
      all.insert(all.begin(), rows);
      all.push_back(ops::upcast(a.scale));
    }
    const attr::Packing packing{weights->columns(),
                                type.kr == 1 ? std::nullopt : std::optional<int64_t>(type.kr)};
    const int64_t block = round_up(weights->block, QuantisedWeights::block_unit);
    return out.add(
        prim::block_matmul, all,
        attr::BlockMatmul{packing, weights->bits, block, weights->rounded, method.streak});
  }

 private:
  /// The codes, the zeros and the scales.
  Values pack(Graph& out, const QuantisedWeights& weights, const Constant& zeros,
              const MicrokernelType& type, int64_t depth) const {
    const int64_t columns = weights.columns();
    const int64_t width = best_microkernel(target_, type, columns).nr();
    const Constant codes = weights.codes.by_columns([&](const Constant& given) {
      const Constant bytes = recoded(given, DType::U8, unsigned_shift(weights), depth);
      return weights.bits == 4 ? paired(bytes, type.kr) : bytes;
    });
    return {out.constant(codes.packed(1, width, type.kr)),
            out.constant(packed_parameters(zeros, columns, width)),
            out.constant(packed_parameters(weights.scales.value(), columns, width))};
  }

  const Cpu& target_;
  // Layers that share their rows or their weights share what is made of those too.
  std::map<std::pair<size_t, const MicrokernelType*>, Value> rows_;
  std::map<std::pair<size_t, const MicrokernelType*>, Values> packed_;
};

}  // namespace

Graph lower_block_matmuls(const Graph& graph, const Cpu& target) {
  return rewrite(graph, Lowerer(target));
}

}  // namespace trivet::cpu
