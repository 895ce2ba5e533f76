// A task takes a block of the domain, and has a loop of its own for each piece between two cuts.
// There the evaluator is told which piece it is in, and so leaves the guards out.
#include <utility>

#include "backend/cpu/kernels/templates.h"
#include "backend/evaluator.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

/// A block has at most this many elements.
constexpr int64_t block_elements = 4096;

class PartitionedKernel {
 public:
  PartitionedKernel(KernelBuilder& b, const Cpu& target, const std::vector<Dims>& cuts)
      : b_(b), lanes_(target.lanes()), cuts_(cuts), domain_(b.group().domain), block_(domain_) {
    int64_t room = block_elements;
    for (int64_t axis = std::ssize(domain_) - 1; axis >= 0; --axis) {
      if (vector_axis_ < 0 && domain_[axis] != 1) vector_axis_ = axis;
      if (!proves_le(domain_[axis], room)) block_[axis] = room;
      room = std::max<int64_t>(room / std::max<int64_t>(block_[axis].range().max, 1), 1);
    }
  }

  Dim emit() {
    Dims blocks;
    for (size_t axis = 0; axis < domain_.size(); ++axis) {
      blocks.push_back(is_whole(axis) ? 1 : ceil_div(domain_[axis], block_[axis]));
    }
    b_.for_tasks(product(blocks), [&](const Dim& task) {
      Dims corner = unflatten(task, blocks);
      for (size_t axis = 0; axis < corner.size(); ++axis) {
        corner[axis] = b_.let(corner[axis], blocks[axis]) * block_[axis];
      }
      emit_axis(0, corner, {}, {});
    });
    return product(blocks);
  }

 private:
  bool is_whole(size_t axis) const { return block_[axis] == domain_[axis]; }

  /// From `axis` on, `point` is still the block's corner. None of `assumptions` is negative.
  void emit_axis(size_t axis, const Dims& point, const Dims& assumptions, const Lanes& lanes) {
    if (axis == domain_.size()) {
      Evaluator(b_, lanes, assumptions).store_result(point);
      return;
    }
    const Dims& cuts = cuts_[axis];
    for (size_t i = 1; i < cuts.size(); ++i) {
      for_piece(axis, point[axis], cuts[i - 1], cuts[i], [&](const Dim& at, const Lanes& inner) {
        Dims next = point;
        next[axis] = at;
        const Dims within = cuts.size() > 2 ? Dims{at - cuts[i - 1], cuts[i] - 1 - at} : Dims{};
        emit_axis(axis + 1, next, join(assumptions, within), inner.count > 1 ? inner : lanes);
      });
    }
  }

  /// Runs over what the block that starts at `corner` has of [start, end).
  void for_piece(size_t axis, const Dim& corner, const Dim& start, const Dim& end,
                 const KernelBuilder::VectorBody& body) {
    const bool vectors = std::cmp_equal(axis, vector_axis_);
    if (!vectors && block_[axis] == 1) {
      b_.when_holds(min(corner - start, end - 1 - corner), [&] { body(corner, {}); });
      return;
    }
    const Dim most = min(end - start, block_[axis]);
    Dim begin = start;
    Dim count = end - start;
    if (!is_whole(axis)) {
      begin = b_.let(max(start, corner), domain_[axis] + 1);
      count = b_.let(max(min(end, corner + block_[axis]) - begin, 0), most + 1);
    }
    if (vectors) {
      b_.for_vectors(begin, count, most, lanes_, body);
    } else {
      b_.loop(0, count, most, [&](const Dim& i) { body(begin + i, {}); });
    }
  }

  KernelBuilder& b_;
  int lanes_;
  const std::vector<Dims>& cuts_;
  const Dims& domain_;
  Dims block_;                ///< The shape of a task.
  int64_t vector_axis_ = -1;  ///< The last axis that is longer than 1.
};

}  // namespace

Dim emit_partitioned(KernelBuilder& b, const Cpu& target, const std::vector<Dims>& cuts) {
  return PartitionedKernel(b, target, cuts).emit();
}

}  // namespace trivet::cpu
