// The primitives. Each is defined once, in its family's file. Front ends use builder.h instead.
#pragma once

#include <string_view>

#include "ir/primitives/attributes.h"

namespace trivet {
namespace prim {

// elementwise.cpp. Operands have equal shapes.
const Primitive& elementwise(Op op);
const Primitive& cast(DType to);
const Primitive& bitcast(DType to);

// views.cpp and broadcasting.cpp
extern const Primitive sizes;      ///< attr::Sizes: a small int64 tensor of symbolic values.
extern const Primitive iota;       ///< attr::Iota: 0, 1, 2 and so on, as int64.
extern const Primitive reshape;    ///< attr::Shape
extern const Primitive transpose;  ///< attr::Transpose
extern const Primitive broadcast;  ///< attr::Shape: stretches axes of 1, and adds leading ones.
extern const Primitive slice;      ///< attr::Slice
/// attr::Iota, whose length is n: [..., 2n + 1] as [..., n, n], where [i, j] is [n + i - j].
extern const Primitive toeplitz;

// indexing.cpp
extern const Primitive pad;     ///< attr::Pad: (x, scalar)
extern const Primitive concat;  ///< attr::Concat
extern const Primitive gather;  ///< attr::Axes: (table, indices...). See `gather` in builder.h.

// reductions.cpp
/// attr::Axes: reduces by Add, Mul, Min or Max, and leaves each of the axes with size 1.
const Primitive& reduce(Op op);

// anchors.cpp. The weights of a float32 matmul or convolution may be 16-bit floats.
/// attr::Matmul: [..., m, k] times [k, n] or [..., k, n].
extern const Primitive matmul;
/// attr::Conv: [batch, space..., in] with weights [window..., in / groups, out].
extern const Primitive conv;
/// Window: [batch, space..., channels], by Add or Max. Padding is ignored.
const Primitive& pool(Op op);
/// attr::Pack: [k..., columns] becomes [groups, panels, k..., width], padded with zeros.
extern const Primitive pack;

}  // namespace prim

/// The primitive of that name, or null.
const Primitive* find_primitive(std::string_view name);

/// The operation of a elementwise node that is not a cast.
std::optional<Op> elementwise_op(const Node& node);

/// Of a matmul or a convolution. For any other node, nothing is set.
attr::Packing packing_of(const Node& node);
inline bool has_packed_weights(const Node& node) { return packing_of(node).columns.has_value(); }

/// Whether `node` multiplies matrices: a matmul, or a convolution that is not depthwise.
bool is_gemm(const Node& node);

/// Whether `node` has a form that only a back end or the schedule gives: packed or transformed
/// weights, a 16-bit input, widened sums, or parts in place. The generic passes never meet one.
bool is_lowered(const Node& node);

/// Whether `node` is a matmul or a convolution of narrow integers, with int32 sums.
bool is_widening(const Node& node);

/// Whether `node` is a matmul, a convolution or a pool whose first operand has 16 bits, or an
/// attention whose values have.
bool has_half_input(const Node& node);

/// Whether `node` is a concat whose parts are stored as slices of its result.
bool is_in_place(const Node& node);

}  // namespace trivet
