// What a name in an ONNX graph stands for.
#pragma once

#include "ir/graph/graph.h"

namespace trivet::onnx {

/// Sequences and optionals exist only while importing. An optional is what it holds, or nothing.
/// Codes are a tensor of 2-bit or 4-bit integers, held one to a byte, which few operators take.
struct Item {
  enum class Kind : uint8_t { Nothing, Tensor, Sequence, Codes };

  Item() = default;
  /// Nothing, for a null.
  Item(Value tensor)
      : kind(tensor ? Kind::Tensor : Kind::Nothing), tensors(tensor ? 1 : 0, tensor) {}
  Item(Kind kind, Values tensors) : kind(kind), tensors(std::move(tensors)) {}

  static Item of_codes(Value codes, int64_t bits) {
    Item item(bits < 8 ? Kind::Codes : Kind::Tensor, {codes});
    item.bits = bits;
    return item;
  }

  /// Codes, or any other tensor.
  Value codes() const { return kind == Kind::Codes ? tensors[0] : tensor(); }

  Value tensor() const {
    require(kind != Kind::Codes,
            "only QuantizeLinear, DequantizeLinear and GatherBlockQuantized take a tensor of "
            "{}-bit integers",
            bits);
    require(kind == Kind::Tensor, "a tensor is needed, not {}",
            kind == Kind::Sequence ? "a sequence" : "an empty optional");
    return tensors[0];
  }

  Kind kind = Kind::Nothing;
  Values tensors;
  int64_t bits = 8;  ///< Fewer for codes.
};

using Items = std::vector<Item>;

}  // namespace trivet::onnx
