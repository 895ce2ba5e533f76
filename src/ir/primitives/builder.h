// The builder: functions that add primitives to a graph, broadcasting and checking as users expect.
// Each throws ModelError for operands that do not fit. Axes may be negative, counting from the end.
// Arithmetic on 16-bit floats is done in float32, and its result is rounded to their type.
#pragma once

#include <optional>
#include <vector>

#include "ir/expr/shape.h"
#include "ir/primitives/primitives.h"

namespace trivet::ops {

using Axes = std::vector<int64_t>;

/// `axis` as a position in [0, rank).
int64_t checked_axis(int64_t axis, int64_t rank);
/// `count`, if it is not too many `things` to build one by one. One number in a file must not start
/// a loop that only the limit on nodes ends.
int64_t checked_count(int64_t count, std::string_view things);

// Sources of values.

Value constant(Graph& graph, const Tensor& value);
Value scalar(Graph& graph, const Scalar& value);
/// A scalar of `like`'s element type.
Value scalar_like(Value like, double value);
/// An int64 tensor of the given static shape, with symbolic elements.
Value sizes(Graph& graph, const Dims& values, const Dims& shape);
/// 0 to length - 1, as int64.
Value iota(Graph& graph, const Dim& length);

// Elementwise operations. Operands broadcast as in NumPy, and must have one element type.

Value apply(Op op, const Values& operands);
Value cast(Value x, DType to);
/// The same bits, as another type of the same width.
Value bitcast(Value x, DType to);
/// A 16-bit float as float32. Any other value, and null, stay as they are.
Value upcast(Value x);

inline Value operator-(Value x) { return apply(Op::Neg, {x}); }
inline Value operator+(Value a, Value b) { return apply(Op::Add, {a, b}); }
inline Value operator-(Value a, Value b) { return apply(Op::Sub, {a, b}); }
inline Value operator*(Value a, Value b) { return apply(Op::Mul, {a, b}); }
inline Value operator/(Value a, Value b) { return apply(Op::Div, {a, b}); }
inline Value operator+(Value a, double b) { return a + scalar_like(a, b); }
inline Value operator-(Value a, double b) { return a - scalar_like(a, b); }
inline Value operator*(Value a, double b) { return a * scalar_like(a, b); }
inline Value operator/(Value a, double b) { return a / scalar_like(a, b); }

// Views. Each returns `x` itself where it would change nothing.

Value reshape(Value x, const Dims& shape);
Value transpose(Value x, const Axes& order);
/// The shape that both broadcast to. What cannot be proved is checked when the model runs.
Dims broadcast_shapes(Graph& graph, const Dims& a, const Dims& b);
Value broadcast_to(Value x, const Dims& shape);
/// Element i of each axis is `x`'s element `starts + i * steps`. Nothing is clamped or wrapped.
Value slice(Value x, const Dims& starts, const Dims& steps, const Dims& shape);
/// The same along one axis, which is not negative.
Value slice_axis(Value x, int64_t axis, const Dim& start, const Dim& step, const Dim& length);
/// `x`, whose shape must equal `shape`, if only when the model runs. `what` names it in the error.
Value conform(Value x, const Dims& shape, const std::string& what);

// Indexing.

/// `fill` is a scalar. A negative amount crops.
Value pad(Value x, const Dims& before, const Dims& after, Value fill);
Value concat(const Values& parts, int64_t axis);
/// `indices` all have the result's shape. `axes` has an entry for each axis of `table`: the axis of
/// the result that it follows, or -1 if the next of `indices` picks along it. Negative indices
/// count from the end.
Value gather(Value table, const Values& indices, const Axes& axes);

// Reductions and anchors.

/// By Add, Mul, Min or Max. Each of `axes` is left with size 1.
Value reduce(Op op, Value x, const Axes& axes);
/// As NumPy's `matmul`.
Value matmul(Value a, Value b);
/// Channels-last, with weights [window..., in / groups, out]. The weights give `window.size`.
Value conv(Value x, Value weights, const Window& window, int64_t groups);
/// Channels-last, by Add or Max. Padding takes no part.
Value pool(Op op, Value x, const Window& window);

}  // namespace trivet::ops

namespace trivet {
using ops::operator+;
using ops::operator-;
using ops::operator*;
using ops::operator/;
}  // namespace trivet
