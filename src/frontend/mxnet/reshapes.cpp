// Reshapes, whose targets are written in codes that refer to the input's sizes.
#include <algorithm>

#include "frontend/mxnet/axes.h"
#include "frontend/mxnet/operators.h"
#include "ops/tensor/shaping.h"

namespace trivet::mxnet {
namespace {

/// The numbers that stand for each step. -1 is always the size that is left over.
struct Codes {
  int64_t copy;
  int64_t copy_rest;
  int64_t merge;
  int64_t split;
  std::optional<int64_t> drop;  ///< A size of 1.
};

constexpr Codes classic_codes{.copy = 0, .copy_rest = -2, .merge = -3, .split = -4};
constexpr Codes numpy_codes{.copy = -2, .copy_rest = -4, .merge = -5, .split = -6, .drop = -3};

/// The two sizes that `size` is split into. One of them may be -1.
Dims split_size(Graph& graph, const Dim& size, int64_t first, int64_t second) {
  require(std::max(first, second) > 0 && std::min(first, second) >= -1 && first != 0 && second != 0,
          "a size cannot be split into {} and {}", first, second);
  Dims halves{first == -1 ? size / second : first, second == -1 ? size / first : second};
  graph.check_equal(product(halves), size, "a size of {} cannot be split into {} and {}",
                    {size, first, second});
  return halves;
}

Dims decode(Graph& graph, const Dims& from, const Integers& target, const Codes& codes) {
  Dims shape;
  size_t cursor = 0;
  const auto next = [&] {
    require(cursor < from.size(), "the shape ({}) refers to more axes than the input's {}",
            fmt::join(target, ", "), from.size());
    return from[cursor++];
  };
  for (size_t i = 0; i < target.size(); ++i) {
    const int64_t code = target[i];
    if (code == codes.copy) {
      shape.push_back(next());
    } else if (code == codes.copy_rest) {
      while (cursor < from.size()) shape.push_back(next());
    } else if (code == codes.merge) {
      shape.push_back(product({next(), next()}));
    } else if (code == codes.split) {
      require(i + 2 < target.size(), "the code {} must be followed by two sizes", code);
      shape = join(shape, split_size(graph, next(), target[i + 1], target[i + 2]));
      i += 2;
    } else if (code == codes.drop) {
      const Dim size = next();
      graph.check_equal(size, 1, "cannot drop an axis whose size is {}", {size});
    } else {
      require(code >= -1, "the shape has the unknown code {}", code);
      shape.emplace_back(code);
      ++cursor;
    }
  }
  return shape;
}

Value reshape_by_codes(Value x, Integers target, bool from_the_right, const Codes& codes) {
  Dims from = x.shape();
  if (from_the_right) {
    std::ranges::reverse(from);
    std::ranges::reverse(target);
  }
  Dims shape = decode(x.graph(), from, target, codes);
  if (from_the_right) std::ranges::reverse(shape);
  return ops::reshape_inferring(x, shape);
}

Values reshape(NodeReader& node) {
  const Value x = node.stored(0);
  const bool reverse = node.flag("reverse");
  const bool keeps_first = node.flag("keep_highest");
  Integers legacy_node = node.integers("target_shape");
  const Integers target = node.integers("shape");
  if (!target.empty()) return {reshape_by_codes(x, target, reverse, classic_codes)};
  require(!legacy_node.empty(), "attribute \"shape\" is missing");
  std::ranges::replace(legacy_node, 0, -1);
  if (keeps_first) legacy_node[0] = classic_codes.copy;
  return {reshape_by_codes(x, legacy_node, false, classic_codes)};
}

Values extended_reshape(NodeReader& node) {
  node.choice("order", {"C"});
  return {reshape_by_codes(node.stored(0), node.integers("newshape"), node.flag("reverse"),
                           numpy_codes)};
}

Values numpy_reshape(NodeReader& node) {
  node.choice("order", {"C"});
  return {ops::reshape_inferring(node.stored(0), to_dims(node.integers("newshape")))};
}

/// A run of axes of the first input takes the sizes of a run of the second's.
Values reshape_like(NodeReader& node) {
  const auto run = [&](const std::string& side, Value x) {
    const auto bound = [&](const std::string& name, int64_t fallback) {
      const int64_t axis = node.integer(side + name, fallback);
      return axis == x.rank() ? axis : ops::checked_axis(axis, x.rank());
    };
    const std::pair bounds{bound("_begin", 0), bound("_end", x.rank())};
    require(bounds.first <= bounds.second, "{0}_begin comes after {0}_end", side);
    return bounds;
  };
  const Value x = node.stored(0);
  const Value like = node.stored(1);
  const auto [begin, end] = run("lhs", x);
  const auto [like_begin, like_end] = run("rhs", like);
  const Dims front = join(part(x.shape(), 0, begin), part(like.shape(), like_begin, like_end));
  return {ops::reshape(x, join(front, part(x.shape(), end)))};
}

Values flatten(NodeReader& node) { return {ops::flatten(node.stored(0), 1)}; }

Values expand_dims(NodeReader& node) {
  return {ops::unsqueeze(node.stored(0), {node.integer("axis")})};
}

Values numpy_squeeze(NodeReader& node) {
  const Value x = node.stored(0);
  if (node.has("axis")) return {ops::squeeze(x, node.integers("axis"))};
  Dims shape = x.shape();
  require(constants(shape).has_value(),
          "which sizes of {} are 1 must be known: give numbers with shapes= or dims=", x.type());
  std::erase(shape, Dim(1));
  return {ops::reshape(x, shape)};
}

Values squeeze(NodeReader& node) { return {at_least_a_vector(numpy_squeeze(node)[0])}; }

}  // namespace

const OperatorTable reshape_operators{
    {"Flatten flatten", flatten},       {"Reshape reshape", reshape},
    {"_np_reshape", numpy_reshape},     {"_npi_squeeze _np_squeeze", numpy_squeeze},
    {"_npx_reshape", extended_reshape}, {"expand_dims", expand_dims},
    {"reshape_like", reshape_like},     {"squeeze", squeeze},
};

}  // namespace trivet::mxnet
