// What defines a primitive. Type inference, the interpreter, fusion and lowering all work from
// this.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/expr/expr.h"
#include "ir/graph/attributes.h"

namespace trivet {

inline constexpr int max_rank = 16;
inline constexpr int max_region_depth = 64;

/// Throws ModelError past `max_rank`.
void check_rank(size_t rank);

class Graph;

/// The graphs inside a branch or a loop. They see the dims around them, but only their own values.
using Regions = std::vector<std::shared_ptr<const Graph>>;

struct TensorType {
  DType dtype = DType::F32;
  Dims shape;

  bool operator==(const TensorType&) const = default;
};

/// Such as "f32[batch,512]".
std::string to_text(const TensorType& type);

/// A rule on dims: `condition` is not negative. Each "{}" in `rule` stands for one of `values`.
struct DimRule {
  Dim condition;
  std::string rule;
  Dims values;
};

/// A condition that holds where `a` equals `b`.
inline Dim equality(const Dim& a, const Dim& b) { return min(a - b, b - a); }

/// "[{},{}]", with a place for each of `shape`.
std::string placeholders(const Dims& shape);

struct Definition {
  TensorType type;
  Dims index;  ///< A variable for each axis of the result.
  Expr body;   ///< The element at `index`. A leaf has none.

  /// Set for a view that shows each element of its operand exactly once.
  struct Inverse {
    Dims from;  ///< A variable for each axis of the operand.
    Dims to;    ///< Where that element is in the result.
  };
  std::optional<Inverse> inverse;

  /// What must hold for `body` to stay inside its operands.
  std::vector<DimRule> rules;

  /// Of a branch or a loop, which has no value itself: a `result` node stands for each of these.
  std::vector<TensorType> results;
  /// Set for control flow, which the program carries out itself: the dims that it gives values to.
  std::optional<Dims> defines;
};

struct Primitive;

/// A primitive with the types of its operands and its attributes.
struct Call {
  const Primitive& primitive;
  std::vector<TensorType> operands;
  const Attributes& attributes;
  Regions regions;

  /// Throws ModelError.
  void expect_operands(size_t count) const;
  Expr load(int operand, Dims index) const;
};

/// Throws ModelError unless the attribute of this name has `length` values.
void expect_length(std::string_view name, size_t actual, size_t length);

/// Which of a back end's kernel templates a group of nodes needs.
enum class GroupKind : uint8_t {
  Elementwise,
  Reduction,
  Gemm,
  Attention,
  Window,
  Scan,
  Scatter,
  Sort
};

struct Primitive {
  std::string name;
  std::function<Definition(const Call&)> define;
  Attributes attributes;  ///< Its struct, blank, for the parser to fill in.
  /// Set for an anchor: a primitive with a kernel template of its own, for which its definition is
  /// the oracle and the fallback.
  std::optional<GroupKind> anchors;
};

/// How a node takes part in fusion. It follows from the definition.
enum class Role : uint8_t {
  Leaf,         ///< Computed by no kernel: an input, a constant, or control flow.
  View,         ///< One element of its operand, or something that its index alone decides.
  Elementwise,  ///< Computed from its operands' elements at its own index.
  Indexing,     ///< Picks elements under conditions, or at indices that are data.
  Reduction,
  Anchor,
};

Role role_of(const Primitive& primitive, const Definition& definition);

}  // namespace trivet
