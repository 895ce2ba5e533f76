#include "backend/cpu/gemm/head_operand.h"

#include "backend/cpu/gemm/b_loader.h"
#include "backend/cpu/gemm/microkernels/f32.h"
#include "ir/expr/shape.h"
#include "passes/analysis/attention_parts.h"

namespace trivet::cpu {
namespace {

/// Where an element of B is stored, if it is, be it in 16 bits.
std::optional<Location> locate(const KernelBuilder& b, const Gemm& gemm, const Dims& item,
                               const Dim& step, const Dim& column) {
  const auto [x, index] = stored_element(gemm.weights(), gemm.weight_index(item, step, column));
  return b.locate(x, index);
}

/// Whether the address is `rest + row * length + column`, where the rest depends on neither.
bool is_in_rows(const std::optional<Location>& at, const Dim& row, const Dim& length,
                const Dim& column) {
  if (!at) return false;
  const Dim rest = at->address - row * length - column;
  return !depends_on(rest, row) && !depends_on(rest, column);
}

}  // namespace

bool has_paged_keys(const KernelBuilder& b, const Gemm& first) {
  // With one step of K, a plain row of keys would pass for strips.
  if (!first.k.is_constant() || first.k.value() < 2) return false;
  const Dims item = variables(first.batch);
  const Dim step = Dim::variable(first.k);
  const Dim key = Dim::variable(keys_per_strip);
  const auto in_strip = [&](const Dim& strip) {
    return locate(b, first, item, step, strip * keys_per_strip + key);
  };
  // Where strips follow each other, the last is whole too, and can be read past the last key.
  return is_in_rows(in_strip(Dim::variable(max_dim)), step, keys_per_strip, key) &&
         proves_le(first.k * keys_per_strip * min(product(first.batch), 1),
                   in_strip(1)->address - in_strip(0)->address);
}

std::optional<Microkernel> microkernel_for_values(const KernelBuilder& b, const Cpu& target,
                                                  const Gemm& second) {
  if (!second.n.is_constant() || second.n == 0 || second.n % target.lanes() != 0)
    return std::nullopt;
  const Dims item = variables(second.batch);
  const Dim column = Dim::variable(second.n);
  const auto are_rows = [&](const Dim& first, const Dim& key) {
    return is_in_rows(locate(b, second, item, first + key, column), key, second.n, column);
  };
  if (!are_rows(0, Dim::variable(second.k)) &&
      !are_rows(Dim::variable(max_dim) * keys_per_segment, Dim::variable(keys_per_segment)))
    return std::nullopt;
  int vectors = best_microkernel(target, f32_microkernel, second.n).vectors;
  while (second.n % (vectors * target.lanes()) != 0) --vectors;
  return Microkernel(target, f32_microkernel, vectors);
}

HeadOperand::HeadOperand(KernelBuilder& b, const HeadMatmul& matmul,
                         std::optional<int64_t> row_length)
    : gemm(matmul.gemm),
      panels(b, gemm, matmul.microkernel),
      depth(ceil_div(gemm.k, matmul.microkernel.type.kr) * matmul.microkernel.type.kr),
      b_(b),
      row_length_(row_length) {
  if (!row_length)
    packed_ = b.scratch(matmul.microkernel.type.b, panels.count * depth * panels.width);
}

void HeadOperand::start(const Dim& head) {
  item = gemm.item(b_, head);
  next_item = gemm.item(b_, min(head + 1, product(gemm.batch) - 1));
  if (is_in_place()) return;
  b_.loop(panels.count, [&](const Dim& panel) {
    panels.pack(item, panel, {0, gemm.k, gemm.k}, address(0, panel * panels.width));
  });
}

loop::Value HeadOperand::address(const Dim& step, const Dim& column) const {
  if (!is_in_place()) return b_.offset(packed_, column * depth + step * panels.width);
  return address_in(item, step, column);
}

loop::Value HeadOperand::address_in(const Dims& head, const Dim& step, const Dim& column) const {
  const Location at = *locate(b_, gemm, head, b_.let(step, gemm.k), b_.let(column, gemm.n));
  return b_.offset(at.buffer, at.address);
}

BOperand HeadOperand::at(const Dim& step, const Dim& column) const {
  return read_panel(b_, panels.microkernel, address(step, column), row_length_);
}

}  // namespace trivet::cpu
