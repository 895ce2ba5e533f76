#include "backend/cpu/passes/pair_products.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "backend/cpu/gemm/microkernels/f32.h"
#include "backend/kernel_builder.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"
#include "ir/primitives/paired_matmul.h"

namespace trivet::cpu {
namespace {

/// An estimate of where the saving ends. Few columns do not repay scaling the rows, and few steps
/// do not repay taking the terms away.
constexpr int64_t least_size = 256;

/// How far under all the weights' root mean square that of a row or a column may lie. The sums that
/// it takes part in lose at most as many times more. MiniLM's and mpnet's layers stay
/// within about 12. Some of RoBERTa's do not, and are multiplied as usual.
constexpr double most_unevenness = 16;

struct Survey {
  explicit Survey(const Tensor& weights)
      : row_squares(weights.shape()[0]), column_squares(weights.shape()[1]) {
    const size_t columns = column_squares.size();
    const auto row = [&](size_t k) {
      return weights.values<float>().subspan(k * columns, columns);
    };
    terms.resize(columns);
    for (size_t k = 0; k < row_squares.size(); ++k) add_squares(k, row(k));
    for (size_t k = 0; k < row_squares.size(); k += steps_per_pair) add_pair(row(k), row(k + 1));
    squares = std::reduce(row_squares.begin(), row_squares.end());
  }

  void add_squares(size_t k, std::span<const float> row) {
    row_squares[k] = std::transform_reduce(row.begin(), row.end(), row.begin(), 0.0F);
    for (size_t n = 0; n < row.size(); ++n) column_squares[n] += row[n] * row[n];
  }
  void add_pair(std::span<const float> first, std::span<const float> second) {
    for (size_t n = 0; n < first.size(); ++n) terms[n] += double{first[n]} * second[n];
  }

  bool is_even() const {
    const auto has_no_small = [&](const std::vector<float>& parts) {
      const double mean = squares / static_cast<double>(parts.size());
      return std::ranges::min(parts) * most_unevenness * most_unevenness >= mean;
    };
    return std::isnormal(squares) && has_no_small(row_squares) && has_no_small(column_squares);
  }
  float norm() const { return std::sqrt(squares / static_cast<float>(column_squares.size())); }

  std::vector<float> row_squares;
  std::vector<float> column_squares;
  float squares;
  std::vector<double> terms;
};

struct PairedWeights {
  Value panels;
  Value terms;
};

std::optional<PairedWeights> paired(Graph& out, const Constant& weights, const Cpu& target) {
  const Survey survey(weights.load());
  if (!survey.is_even()) return std::nullopt;
  Tensor terms(DType::F32, {weights.shape()[1] + 1});
  std::ranges::copy(survey.terms, terms.values<float>().begin());
  terms.values<float>().back() = survey.norm();
  const int64_t width = best_microkernel(target, f32_pairs, weights.shape()[1]).nr();
  return PairedWeights{out.constant(weights.packed(1, width)), ops::constant(out, terms)};
}

bool suits(const Node& node, const Cpu& target) {
  if (!node.is(prim::matmul) || is_lowered(node)) return false;
  const Value weights = node.operands[1];
  return weights->is(prim::constant) && weights.dtype() == DType::F32 && weights.rank() == 2 &&
         std::ranges::min(weights->constant.shape()) >= least_size &&
         weights.dim(0) % (target.lanes() * registers_per_long_vector) == 0;
}

}  // namespace

Graph pair_products(const Graph& graph, const Cpu& target) {
  std::map<size_t, std::optional<PairedWeights>> made;  // Layers that share weights share these.
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (!suits(node, target)) return {};
    const Value weights = node.operands[1];
    if (!made.contains(weights->id)) made[weights->id] = paired(out, weights->constant, target);
    const std::optional<PairedWeights>& form = made[weights->id];
    if (!form) return {};
    return out.add(prim::paired_matmul, {operands[0], form->panels, form->terms},
                   attr::PairedMatmul{{weights.dim(1).value()}});
  });
}

}  // namespace trivet::cpu
