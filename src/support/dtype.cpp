#include "support/dtype.h"

#include <array>

namespace trivet {
namespace {

struct Facts {
  std::string_view short_name;
  std::string_view name;
  size_t size;
};

constexpr std::array<Facts, dtype_count> facts{{
    {"bool", "bool", 1},
    {"i8", "int8", 1},
    {"i16", "int16", 2},
    {"i32", "int32", 4},
    {"i64", "int64", 8},
    {"u8", "uint8", 1},
    {"u16", "uint16", 2},
    {"u32", "uint32", 4},
    {"u64", "uint64", 8},
    {"f32", "float32", 4},
    {"f64", "float64", 8},
    {"f16", "float16", 2},
    {"bf16", "bfloat16", 2},
}};

const Facts& facts_of(DType type) { return facts.at(static_cast<size_t>(type)); }

}  // namespace

size_t size_of(DType type) { return facts_of(type).size; }
std::string dtype_name(DType type) { return std::string(facts_of(type).name); }
std::string to_text(DType type) { return std::string(facts_of(type).short_name); }

DType parse_dtype(std::string_view name) {
  for (size_t i = 0; i < facts.size(); ++i) {
    if (name == facts[i].name || name == facts[i].short_name) return static_cast<DType>(i);
  }
  fail<InputError>(
      "element type {} is not one of bool, int8 to int64, uint8 to uint64, float16, "
      "bfloat16, float32 and float64",
      quote(name));
}

}  // namespace trivet
