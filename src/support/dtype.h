// Properties of element types, and dispatch from a DType to its C++ type.
#pragma once

#include <cstdint>
#include <string>

#include "support/error.h"
#include "support/half.h"
#include "trivet/tensor.hpp"

namespace trivet {

inline constexpr int dtype_count = static_cast<int>(DType::BF16) + 1;

inline bool is_float(DType type) { return type >= DType::F32 && type <= DType::BF16; }
inline bool is_half(DType type) { return type == DType::F16 || type == DType::BF16; }
inline bool is_signed(DType type) { return type >= DType::I8 && type <= DType::I64; }
inline bool is_integer(DType type) { return type >= DType::I8 && type <= DType::U64; }

/// The type in which to compute with elements of `type`.
inline DType compute_type(DType type) { return is_half(type) ? DType::F32 : type; }

/// For 1, 2, 4 or 8 bytes.
inline DType unsigned_of_size(size_t bytes) {
  if (bytes <= 2) return bytes == 1 ? DType::U8 : DType::U16;
  return bytes == 4 ? DType::U32 : DType::U64;
}

/// The short name, such as "f32".
std::string to_text(DType type);

/// Calls `visit` with a zero of the C++ type that holds one element.
template <class Visitor>
decltype(auto) dispatch(DType type, Visitor visit) {
  switch (type) {
    case DType::Bool: return visit(bool{});
    case DType::I8: return visit(int8_t{});
    case DType::I16: return visit(int16_t{});
    case DType::I32: return visit(int32_t{});
    case DType::I64: return visit(int64_t{});
    case DType::U8: return visit(uint8_t{});
    case DType::U16: return visit(uint16_t{});
    case DType::U32: return visit(uint32_t{});
    case DType::U64: return visit(uint64_t{});
    case DType::F32: return visit(float{});
    case DType::F64: return visit(double{});
    case DType::F16: return visit(Float16{});
    case DType::BF16: return visit(BFloat16{});
  }
  bug("unknown element type");
}

}  // namespace trivet
