// The usual output stage: the rest of the group, and a store.
#include <ranges>
#include <set>

#include "backend/cpu/gemm/output_stage.h"
#include "backend/evaluator.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

class Epilogue : public OutputStage {
 public:
  Epilogue(KernelBuilder& b, const Cpu& target, const Gemm& gemm, const Panels& panels)
      : b_(b), target_(target), gemm_(gemm), panels_(panels) {}

  RowBlocks blocks() const override {
    const Microkernel& microkernel = panels_.microkernel;
    const Dim rows = product(gemm_.m);
    int64_t limit = row_limit(target_, gemm_, microkernel);
    const int64_t least = least_row_limit(target_, gemm_, microkernel);
    if (const Dim work = rows * panels_.count * product(gemm_.batch); work.is_constant())
      limit = std::min(limit, std::max(work.value() / enough_tasks, least));
    return RowBlocks::even(rows, limit, microkernel);
  }
  void start(const Dims& item, const Dim& /*block*/) override {
    first_column_ = gemm_.group(item) * gemm_.n;
  }

  /// The lines' stride is too long for the hardware to see them coming.
  void prefetch(const Dims& position, const Dim& panel) override {
    const auto index = [&](int64_t column) {
      return b_.result_index(point(position, panel, column));
    };
    prefetch_row([&](int64_t column) { return b_.locate_result(index(column)); });
    for (const auto& [name, input] : b_.group().body.inputs()) {
      if (is_residual(input))
        prefetch_row([&](int64_t column) { return *b_.locate(input, index(column)); });
    }
  }

  void put(const Dims& position, const Dim& panel, const Sums& sums) override {
    panels_.for_columns(panel, [&](const Dim& column, const Lanes& lanes) {
      Evaluator evaluator(b_, lanes);
      evaluator.provide(gemm_.anchor, sums(column, lanes));
      evaluator.store_result(point(position, panel, column));
    });
  }

 private:
  Dims point(const Dims& position, const Dim& panel, const Dim& column) const {
    return join(position, {first_column_ + panel * panels_.width + column});
  }

  /// `place` locates a column of the panel.
  void prefetch_row(const std::function<Location(int64_t)>& place) {
    const bool is_packed = panels_.width > interleaved_run &&
                           place(interleaved_run).address - place(0).address != interleaved_run;
    for (int64_t column = 0; column < panels_.width;
         column += is_packed ? interleaved_run : per_line(gemm_.anchor.dtype()))
      b_.prefetch(b_.offset(place(column).buffer, place(column).address));
  }

  /// Whether the epilogue takes an element of `input` for each of its own.
  bool is_residual(Value input) const {
    // The way there may pass nodes that come before the anchor, as a gate's activation does.
    std::set<size_t> read;
    for (const Node& node : std::views::reverse(b_.group().body.nodes())) {
      if (node.role != Role::Elementwise) continue;
      if (node.id < gemm_.anchor->id && !read.contains(node.id)) continue;
      for (const Value x : node.operands) read.insert(x->id);
    }
    return input.shape() == b_.result().shape() && read.contains(input->id);
  }

  KernelBuilder& b_;
  const Cpu& target_;
  const Gemm& gemm_;
  const Panels& panels_;
  Dim first_column_;  ///< Of the item's group.
};

}  // namespace

std::unique_ptr<OutputStage> make_epilogue(KernelBuilder& b, const Cpu& target, const Gemm& gemm,
                                           const Panels& panels) {
  return std::make_unique<Epilogue>(b, target, gemm, panels);
}

}  // namespace trivet::cpu
