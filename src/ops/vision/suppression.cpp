// All classes of all images go through the greedy loop together. Each iteration keeps the best box
// that is left of each, and drops those that overlap it.
#include "ops/vision/suppression.h"

#include <algorithm>

#include "ops/control/control.h"
#include "ops/math/math.h"
#include "ops/tensor/searching.h"
#include "ops/tensor/selection.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// The low and the high edge along one axis, and then along the other.
using Edges = Values;

Edges edges_of(Value boxes, BoxFormat format) {
  const Values columns = split(boxes, -1, Dims(4, 1));
  Edges edges;
  for (size_t axis = 0; axis < 2; ++axis) {
    const Value a = squeeze(columns[axis], {-1});
    const Value b = squeeze(columns[axis + 2], {-1});
    edges.push_back(format == BoxFormat::Corners ? minimum(a, b) : a - b / 2);
    edges.push_back(format == BoxFormat::Corners ? maximum(a, b) : a + b / 2);
  }
  return edges;
}

Value area(const Edges& box) {
  const Value zero = scalar_like(box[0], 0);
  return maximum(box[1] - box[0], zero) * maximum(box[3] - box[2], zero);
}

/// It is NaN for two empty boxes, which therefore never overlap too much.
Value intersection_over_union(const Edges& a, const Edges& b) {
  const Value shared =
      area({maximum(a[0], b[0]), minimum(a[1], b[1]), maximum(a[2], b[2]), minimum(a[3], b[3])});
  return shared / (area(a) + area(b) - shared);
}

/// The boxes that score high enough, best first. Both are [batch, classes, the most of any class].
struct Candidates {
  Value boxes;
  Value valid;
};

/// A detector's floor leaves few of its thousands of boxes, and only those are sorted and compared.
Candidates find_candidates(Value scores, Value floor) {
  if (!floor) {
    const Value yes = scalar(scores.graph(), make_integer(DType::Bool, 1));
    return {argsort(scores, -1, Order::Descending), broadcast_to(yes, scores.shape())};
  }
  const Value passes = less(floor, scores);
  const Value counts = sum(cast(passes, DType::I64), {-1});
  const Dim most = read_size(maximum(reduce(Op::Max, counts, {0, 1}), scalar_like(counts, 0)));
  const Value boxes = argsort(select(passes, scores, floor), -1, Order::Descending, most);
  return {boxes, less(coordinate(boxes, -1), counts)};
}

/// One iteration. Its row is the box that each class keeps, plus 1, or 0 if it has none left.
Iteration keep_best(Value left, Value boxes, const Edges& edges, Value max_overlap) {
  const Value best = arg_extreme(Op::Max, left, -1);
  Edges kept;
  for (const Value edge : edges) kept.push_back(gather_elements(edge, best, -1));
  const Value dropped = apply(Op::Or, {less(max_overlap, intersection_over_union(edges, kept)),
                                       equal(coordinate(left, -1), best)});
  const Value still_left = apply(Op::And, {left, apply(Op::Not, {dropped})});
  const Value found = cast(gather_elements(left, best, -1), DType::I64);
  return {.state = {still_left},
          .rows = {squeeze((gather_elements(boxes, best, -1) + 1) * found, {-1})},
          .again = reshape(reduce(Op::Max, still_left, {0, 1, 2}), {})};
}

}  // namespace

Value non_max_suppression(Value boxes, Value scores, const Suppression& options) {
  require(scores.rank() == 3 && is_float(scores.dtype()),
          "the scores must be floats of shape [batch,classes,boxes], but are {}", scores.type());
  boxes = conform(boxes, {scores.dim(0), scores.dim(2), 4}, "the boxes");
  if (product(scores.shape()) == 0) return sizes(scores.graph(), {}, {0, 3});
  const Candidates candidates = find_candidates(scores, options.score_floor);
  Edges edges = edges_of(boxes, options.format);
  for (Value& edge : edges) edge = gather(edge, {candidates.boxes}, {0, -1});
  const LoopBody body = [&](Region& region, const Dim&, const Values& state) {
    Edges inner;
    for (const Value edge : edges) inner.push_back(region.capture(edge));
    return keep_best(state[0], region.capture(candidates.boxes), inner,
                     region.capture(options.max_overlap));
  };
  const Dim count = min(options.most, candidates.boxes.dim(-1));
  const Value kept = transpose(loop(scores.graph(), count, {candidates.valid}, body)[1], {1, 2, 0});
  const Value places = transpose_matrix(nonzero(kept));
  return concat({narrow(places, 1, 0, 2), unsqueeze(gather_nd(kept, places, 0) - 1, {1})}, 1);
}

}  // namespace trivet::ops
