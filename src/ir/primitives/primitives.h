// The primitives. Each is defined once, in its family's file. Front ends use ops.h instead.
#pragma once

#include <string_view>

#include "ir/graph/graph.h"

namespace trivet {
namespace prim {

// elementwise.cpp. Operands have equal shapes.
const Primitive& elementwise(Op op);
const Primitive& cast(DType to);
const Primitive& bitcast(DType to);

// views.cpp
extern const Primitive sizes;      ///< values, shape: a small int64 tensor of symbolic values.
extern const Primitive iota;       ///< length: 0, 1, 2 and so on, as int64.
extern const Primitive reshape;    ///< shape
extern const Primitive transpose;  ///< order
extern const Primitive broadcast;  ///< shape: stretches axes of 1, and adds leading ones.
extern const Primitive slice;      ///< starts, steps, shape

// indexing.cpp
extern const Primitive pad;     ///< (x, scalar); before, after
extern const Primitive concat;  ///< axis
extern const Primitive gather;  ///< (table, indices...); axes. See `gather` in ops.h.

// reductions.cpp
/// axes: reduces by Add, Mul, Min or Max, and leaves each of `axes` with size 1.
const Primitive& reduce(Op op);

// anchors.cpp. The weights of a float32 matmul or convolution may be 16-bit floats.
/// [..., m, k] times [k, n] or [..., k, n]. With `columns`, which is n, the second is packed.
/// With `sparse`, a single row may skip the weights that its zeros would meet.
extern const Primitive matmul;
/// [batch, space..., in] with weights [window..., in / groups, out]; groups, and a window's
/// attributes. With `columns`, which is `out`, the weights are packed. With `joined`, each group is
/// that many narrower ones, and the zeros between their weights take no part.
extern const Primitive conv;
/// [batch, space..., channels]; size, and a window's attributes. By Add or Max; padding is ignored.
const Primitive& pool(Op op);
/// groups, width: [depth..., columns] becomes [groups, panels, depth..., width], padded with zeros.
extern const Primitive pack;

}  // namespace prim

/// The primitive of that name, or null.
const Primitive* find_primitive(std::string_view name);

/// The operation of a elementwise node that is not a cast.
std::optional<Op> elementwise_op(const Node& node);

/// Whether the weights of a matmul or a convolution are packed.
inline bool has_packed_weights(const Node& node) { return node.attributes.contains("columns"); }

/// Whether `node` sums over enough for a register tile: a float32 matmul, or a float32 convolution
/// whose channels are not each on their own.
bool is_gemm(const Node& node);

/// How a convolution or a pool slides over its input. Each list has an entry per spatial axis.
struct Window {
  Dims size;
  Dims strides;
  Dims dilations;
  Dims before;  ///< Padding.
  Dims after;

  /// The window of a convolution or a pool.
  static Window of(const Node& node);

  /// The number of positions along each axis.
  Dims result_shape(const Dims& space) const;

  /// The input coordinates that `tap` meets at `position`. In the padding, they are out of range.
  Dims coordinates(const Dims& position, const Dims& tap) const;
};

}  // namespace trivet
