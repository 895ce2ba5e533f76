#include "ops/quant/gguf_formats.h"

#include <algorithm>

namespace trivet::ops {
namespace {

std::vector<GgufFormat> describe_formats() {
  using enum GgufFormat::Scales;
  const Integers nonlinear{-127, -104, -83, -65, -49, -35, -22, -10,
                           1,    13,   25,  38,  53,  69,  89,  113};
  // clang-format off
  return {
      {"q1_0", 18, {.bits = 1, .block = 128, .codebook = Integers{-1, 1}}, {{2, 1, 1}}},
      {"q2_0", 18, {.bits = 2, .block = 64, .zero = 1}, {{2, 2, 1}}},
      {"q4_0", 18, {.bits = 4, .zero = 8}, {{2, 4, 16}}},
      {"q4_1", 20, {.bits = 4, .has_minimum = true}, {{4, 4, 16}}},
      {"q5_0", 22, {.bits = 5, .zero = 16}, {{6, 4, 16}, {2, 1, 1}}},
      {"q5_1", 24, {.bits = 5, .has_minimum = true}, {{8, 4, 16}, {4, 1, 1}}},
      {"q8_0", 34, {.bits = 8, .zero = 128}, {{2, 8, 32}}},
      {"q8_1", 36, {.bits = 8, .zero = 128}, {{4, 8, 32}}},
      {"q2_k", 84, {.bits = 2, .block = 16, .has_minimum = true, .super_block = 256, .nibbles = true},
       {{16, 2, 32}}, 80, {{0, 4, 16}}},
      {"q3_k", 110, {.bits = 3, .block = 16, .zero = 4, .super_block = 256},
       {{32, 2, 32}, {0, 1, 32}}, 108, {{96, 4, 8}, {104, 2, 4}}},
      {"q4_k", 144, {.bits = 4, .has_minimum = true, .super_block = 256},
       {{16, 4, 32}}, 0, {{4}}, SixBits},
      {"q5_k", 176, {.bits = 5, .has_minimum = true, .super_block = 256},
       {{48, 4, 32}, {16, 1, 32}}, 0, {{4}}, SixBits},
      {"q6_k", 210, {.bits = 6, .block = 16, .zero = 32, .super_block = 256},
       {{0, 4, 64}, {128, 2, 32}}, 208, {{192, 8, 16}}},
      {"q8_k", 292, {.bits = 8, .block = 256, .mantissa = 23, .zero = 128}, {{4, 8, 32}}},
      {"iq4_nl", 18, {.bits = 4, .codebook = nonlinear}, {{2, 4, 16}}},
      {"iq4_xs", 136, {.bits = 4, .codebook = nonlinear, .super_block = 256},
       {{8, 4, 16}}, 0, {{4, 4, 1}, {2, 2, 1}}},
      {"tq2_0", 66, {.bits = 2, .block = 256, .zero = 1}, {{0, 2, 32}}, 64},
      {"mxfp4", 17, {.bits = 4, .mantissa = 7, .codebook = doubled_e2m1()},
       {{1, 4, 16}}, 0, {}, Exponent},
  };
  // clang-format on
}

}  // namespace

const GgufFormat* find_gguf_format(std::string_view name) {
  static const std::vector<GgufFormat> all = describe_formats();
  const auto found = std::ranges::find(all, name, &GgufFormat::name);
  return found == all.end() ? nullptr : &*found;
}

const Integers& doubled_e2m1() {
  static const Integers values{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  return values;
}

}  // namespace trivet::ops
