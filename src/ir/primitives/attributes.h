// The attributes of each primitive that has any. primitives.h says which primitive has which.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

/// How a convolution or a pool slides over its input. Each list has an entry per spatial axis.
struct Window {
  Dims size;
  Dims strides;
  Dims dilations;
  Dims before;  ///< Padding.
  Dims after;

  Fields fields() {
    return {{"size", &size},
            {"strides", &strides},
            {"dilations", &dilations},
            {"before", &before},
            {"after", &after}};
  }

  /// The window of a convolution or a pool.
  static const Window& of(const Node& node);
  /// The attributes of a convolution or a pool, with this window in place of its own.
  Attributes in(const Node& node) const;

  /// How much of `axis` lies under `count` positions, padding included.
  Dim covered_length(size_t axis, const Dim& count) const;
  /// The number of positions along each axis.
  Dims result_shape(const Dims& space) const;
  /// The input coordinates that `tap` meets at `position`. In the padding, they are out of range.
  Dims coordinates(const Dims& position, const Dims& tap) const;
};

namespace attr {

struct Sizes {
  Dims values;
  Integers shape;
  Fields fields() { return {{"values", &values}, {"shape", &shape}}; }
};

struct Iota {
  Dim length;
  Fields fields() { return {{"length", &length}}; }
};

struct Shape {
  Dims shape;
  Fields fields() { return {{"shape", &shape}}; }
};

struct Transpose {
  Integers order;
  Fields fields() { return {{"order", &order}}; }
};

struct Slice {
  Dims starts;
  Dims steps;
  Dims shape;
  Fields fields() { return {{"starts", &starts}, {"steps", &steps}, {"shape", &shape}}; }
};

struct Pad {
  Dims before;
  Dims after;
  Fields fields() { return {{"before", &before}, {"after", &after}}; }
};

struct Concat {
  int64_t axis = 0;
  bool in_place = false;  ///< Set by the schedule: the parts are stored as slices of the result.
  Fields fields() { return {{"axis", &axis}, {"in_place", &in_place}}; }
};

struct Axis {
  int64_t axis = 0;
  Fields fields() { return {{"axis", &axis}}; }
};

struct Scatter {
  int64_t axis = 0;
  bool in_place = false;  ///< Set by the schedule: the result is stored where the table lies.
  Fields fields() { return {{"axis", &axis}, {"in_place", &in_place}}; }
};

struct Axes {
  Integers axes;
  Fields fields() { return {{"axes", &axes}}; }
};

struct Sort {
  int64_t axis = 0;
  bool descending = false;
  Dim limit;
  Fields fields() { return {{"axis", &axis}, {"descending", &descending}, {"limit", &limit}}; }
};

/// Set by a back end, where it has packed the weights of a matmul or a convolution. They are then
/// [groups, panels, window..., in / kr, width * kr]: each panel has `width` of a group's columns,
/// and in it each column has `kr` neighbouring steps of K side by side.
struct Packing {
  std::optional<int64_t> columns;  ///< Of the weights as they were.
  std::optional<int64_t> kr;       ///< 1, if it is not given.
};

struct Matmul {
  Packing packing;
  /// Set by a back end: a single row may skip the weights that its zeros would meet. This is the
  /// width to pack them in.
  std::optional<int64_t> sparse;
  /// Set by a back end: the operands are narrow integers, of any two types, and the sums are int32.
  bool widening = false;
  Fields fields() {
    return {{"columns", &packing.columns},
            {"kr", &packing.kr},
            {"sparse", &sparse},
            {"widening", &widening}};
  }
};

struct Conv {
  Window window;
  int64_t groups = 1;

  // A back end sets the rest.
  Packing packing;
  /// Each group is this many narrower ones, and the zeros between their weights take no part.
  std::optional<int64_t> joined;
  /// The height and the width of a tile of Winograd's method. See winograd.h.
  std::optional<Integers> winograd;
  bool pruned = false;  ///< Many of the weights of Winograd's method are 0.
  /// It multiplies bytes, and the sums are int32. See widening_conv.h, also for the streak.
  bool widening = false;
  std::optional<int64_t> streak;

  Fields fields() {
    Fields all = window.fields();
    all.insert(all.end(), {{"groups", &groups},
                           {"columns", &packing.columns},
                           {"kr", &packing.kr},
                           {"joined", &joined},
                           {"winograd", &winograd},
                           {"pruned", &pruned},
                           {"widening", &widening},
                           {"streak", &streak}});
    return all;
  }
};

struct Pack {
  int64_t groups = 1;
  int64_t width = 1;
  Fields fields() { return {{"groups", &groups}, {"width", &width}}; }
};

}  // namespace attr
}  // namespace trivet
