// What a name in an ONNX graph stands for.
#pragma once

#include "ir/graph/graph.h"

namespace trivet::onnx {

/// Sequences and optionals exist only while importing. An optional is what it holds, or nothing.
struct Item {
  enum class Kind : uint8_t { Nothing, Tensor, Sequence };

  Item() = default;
  /// Nothing, for a null.
  Item(Value tensor)
      : kind(tensor ? Kind::Tensor : Kind::Nothing), tensors(tensor ? 1 : 0, tensor) {}
  Item(Kind kind, Values tensors) : kind(kind), tensors(std::move(tensors)) {}

  Value tensor() const {
    require(kind == Kind::Tensor, "a tensor is needed, not {}",
            kind == Kind::Sequence ? "a sequence" : "an empty optional");
    return tensors[0];
  }

  Kind kind = Kind::Nothing;
  Values tensors;
};

using Items = std::vector<Item>;

}  // namespace trivet::onnx
