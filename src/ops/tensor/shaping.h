// Composites that rearrange, cut and pick elements, and do no arithmetic on them.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// `reshape`, where one size may be -1, for "whatever is left".
Value reshape_inferring(Value x, Dims shape);
/// A matrix whose rows run over the axes before `axis`, which may equal the rank.
Value flatten(Value x, int64_t axis);
/// Removes axes of size 1.
Value squeeze(Value x, const Axes& axes);
/// Adds axes of size 1. `axes` are their positions in the result.
Value unsqueeze(Value x, const Axes& axes);
/// Exchanges the last two axes.
Value transpose_matrix(Value x);

/// `length` elements along `axis`, from `start`. All of them must exist.
Value narrow(Value x, int64_t axis, const Dim& start, const Dim& length);
/// `x[start:end:step]` along `axis`. Negative bounds count from the end, and then are clamped.
Value slice_clamped(Value x, int64_t axis, const Dim& start, const Dim& end, const Dim& step);
/// `x[::-1]` along `axis`.
Value reverse(Value x, int64_t axis);
/// Consecutive pieces along `axis`, whose lengths add up to its size.
Values split(Value x, int64_t axis, const Dims& lengths);

/// The int64 vector from `start` up to, or down to, `limit`, which it does not include.
Value range(Graph& graph, const Dim& start, const Dim& limit, int64_t step);
/// Each element's int64 position along `axis` of `x`. The result's other axes have size 1.
Value coordinate(Value x, int64_t axis);

// In these three, a negative index counts from the end.

/// As NumPy's `take`: the axes of `indices` replace `axis`.
Value take(Value table, Value indices, int64_t axis);
/// As PyTorch's `gather`: each index replaces its own coordinate along `axis`.
Value gather_elements(Value table, Value indices, int64_t axis);
/// The last axis of `indices` holds coordinates in `table`, after the `batch_axes` that both share.
Value gather_nd(Value table, Value indices, int64_t batch_axes);
/// As `scatter`, but the last axis of `indices` holds coordinates in `table`.
Value scatter_nd(Value table, Value indices, Value updates, std::optional<Op> op = {});

}  // namespace trivet::ops
