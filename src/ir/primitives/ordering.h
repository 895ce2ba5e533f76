// Scans, sorting and scatter: the anchors whose work along one axis must be done in order. Their
// definitions are quadratic in that axis, and their kernel templates are not.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet {
namespace prim {

/// attr::Axis: by Add, Mul, Min or Max.
const Primitive& scan(Op op);
/// attr::Sort. See `ops::sorted_places`.
extern const Primitive sorted_places;
/// attr::Scatter: (table, indices, updates). See `ops::scatter`.
const Primitive& scatter(std::optional<Op> op);

}  // namespace prim

inline bool is_scan(const Node& node) { return node.primitive->anchors == GroupKind::Scan; }
inline bool is_scatter(const Node& node) { return node.primitive->anchors == GroupKind::Scatter; }
inline bool is_ordering(const Node& node) {
  return is_scan(node) || is_scatter(node) || node.is(prim::sorted_places);
}

/// Whether `node` is a scatter that writes only its updates, into its table's own memory.
inline bool overwrites(const Node& node) {
  return is_scatter(node) && node.as<attr::Scatter>().in_place;
}

/// How a scatter combines an update with what is there, unless it replaces it.
std::optional<Op> scatter_op(const Node& node);

/// Whether an anchor's kernel template builds its result up where it is stored. Such an anchor can
/// store through views, but has no other epilogue.
inline bool works_in_its_result(const Node& node) { return is_scatter(node); }

namespace ops {

/// Each element, combined by Add, Mul, Min or Max with all before it along `axis`.
Value scan(Op op, Value x, int64_t axis);

/// A NaN counts as larger than any number. In either order, equal elements stay as they were.
enum class Order : uint8_t { Ascending, Descending };

/// The int64 position that each element would have if `axis` were sorted, or `limit` if that is
/// less. A small limit saves most of the work.
Value sorted_places(Value x, int64_t axis, Order order, const Dim& limit);

/// The opposite of `gather_elements`: `table`, with each of `updates` put where its index replaces
/// its own coordinate along `axis`. It is combined with what is there by `op`, which is Add, Mul,
/// Min or Max. Without one it replaces it, and the last update wins. `indices` has the shape of
/// `updates`. A negative index counts from the end, and one out of range is an error.
Value scatter(Value table, Value indices, Value updates, int64_t axis, std::optional<Op> op = {});

}  // namespace ops
}  // namespace trivet
