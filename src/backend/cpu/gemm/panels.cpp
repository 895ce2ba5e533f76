#include "backend/cpu/gemm/panels.h"

#include <algorithm>
#include <bit>

#include "backend/evaluator.h"
#include "ir/expr/shape.h"
#include "passes/analysis/patterns.h"

namespace trivet::cpu {
namespace {

DType word_of(const MicrokernelType& type) { return unsigned_of_size(type.kr * size_of(type.b)); }

}  // namespace

Dim Panels::columns_in(const Dim& panel) const {
  if (gemm_.n % width == 0) return width;
  return b_.let(min(gemm_.n - panel * width, width), width + 1);
}

loop::Value Panels::weight(const Dims& index, const Lanes& lanes) const {
  return b_.convert(Evaluator(b_, lanes).value(gemm_.weights(), index), microkernel.type.b);
}

/// A vector or a pointer, with each KR elements as one.
loop::Value Panels::as_words(const loop::Value& x) const {
  return microkernel.type.kr == 1 ? x : b_.bitcast(x, word_of(microkernel.type));
}

bool Panels::are_unrolled() const {
  const bool convolves_codes = gemm_.is_conv() && is_widening(*gemm_.anchor);
  const auto is_cheap = [&](Value x) {
    return is_cheap_elementwise(*x) && (convolves_codes || elementwise_op(*x));
  };
  // Most of the nodes that round to codes and decode them take no instruction of their own.
  const size_t most = convolves_codes ? 12 : 8;
  const Values work = b_.group().nodes_of(Role::Elementwise);
  return gemm_.n % width == 0 && work.size() <= most && std::ranges::all_of(work, is_cheap) &&
         b_.group().nodes_of(Role::Indexing).empty();
}

void Panels::for_columns(const Dim& panel, const KernelBuilder::VectorBody& body) const {
  // Several registers are narrowed to bytes in fewer instructions than each by itself.
  const bool narrows = size_of(b_.result().dtype()) == 1 && std::has_single_bit<uint64_t>(width);
  if (are_unrolled() && !narrows) {
    for (int64_t first = 0; first < width; first += lanes_) body(first + b_.lane(lanes_), {lanes_});
    return;
  }
  for_long_vectors(panel, body);
}

void Panels::for_long_vectors(const Dim& panel, const KernelBuilder::VectorBody& body) const {
  if (gemm_.n % width == 0 && std::has_single_bit(static_cast<uint64_t>(width)))
    return body(b_.lane(width), {static_cast<int>(width)});
  for_vectors(panel, body);
}

void Panels::for_vectors(const Dim& panel, const KernelBuilder::VectorBody& body) const {
  b_.for_vectors(0, columns_in(panel), min(gemm_.n, width), lanes_, body);
}

void Panels::pack(const Dims& item, const Dim& panel, const Steps& steps,
                  const loop::Value& to) const {
  if (lies_along_k()) return pack_transposed(item, panel, steps, to);
  const int kr = microkernel.type.kr;
  b_.loop(0, ceil_div(steps.count, kr), ceil_div(steps.most, kr), [&](const Dim& step) {
    const Dim k = b_.let(steps.first + step * kr, gemm_.k % kr == 0 ? gemm_.k - kr + 1 : gemm_.k);
    for_columns(panel, [&](const Dim& column, const Lanes& lanes) {
      const loop::Value words = step_of_columns(item, k, panel * width + column, lanes);
      b_.write({as_words(to), step * width + column}, words, lanes);
    });
  });
}

/// Each lane has its column's KR elements from `k` on, as one word. Past the end of K, the last
/// comes again.
loop::Value Panels::step_of_columns(const Dims& item, const Dim& k, const Dim& column,
                                    const Lanes& lanes) const {
  const MicrokernelType& type = microkernel.type;
  const auto element = [&](int i) {
    return weight(gemm_.weight_index(item, min(k + i, gemm_.k - 1), column), lanes);
  };
  if (type.kr == 1) return element(0);
  const size_t size = size_of(type.b);
  loop::Value words = b_.constant(make_integer(word_of(type), 0));
  for (int i = 0; i < type.kr; ++i) {
    const loop::Value x =
        b_.convert(b_.bitcast(element(i), unsigned_of_size(size)), words.type.element);
    const loop::Value shift = b_.constant_like(x, static_cast<double>(8 * size * i));
    words = b_.apply(Op::Or, {words, b_.apply(Op::ShiftLeft, {x, shift})});
  }
  return words;
}

bool Panels::are_packed_whole() const { return taps() != 1 && lies_along_k(); }

Dim Panels::taps() const { return gemm_.is_conv() ? product(Window::of(*gemm_.anchor).size) : 1; }

/// The weights' index at a place along K, in the order that has taps vary fastest.
Dims Panels::stored_index(const Dims& item, const Dim& place, const Dim& column) const {
  if (taps() == 1) return gemm_.weight_index(item, place, column);
  const Dims& extents = gemm_.anchor->definition->body->extents;
  const Dims at = unflatten(place, join({extents.back()}, part(extents, 0, -1)));
  return join(part(at, 1), {at[0], gemm_.group(item) * gemm_.n + column});
}

/// Whether each column's elements are adjacent in memory, as those of attention's keys are.
bool Panels::lies_along_k() const {
  const int kr = microkernel.type.kr;
  if (gemm_.k % kr != 0 || proves_le(gemm_.k, lanes_ * kr / 2)) return false;
  if (gemm_.is_conv() && (kr != 1 || !gemm_.k.is_constant())) return false;
  const Dim k = Dim::variable(gemm_.k);
  const Dims index = stored_index(variables(gemm_.batch), k, Dim::variable(gemm_.n));
  const std::optional<Location> at = b_.locate(main_operand(gemm_.weights()), index);
  return at && !k.is_constant() && !depends_on(at->address - k, k);
}

/// Reads a vector from each of a vector's worth of columns, and transposes that square in
/// registers.
void Panels::pack_transposed(const Dims& item, const Dim& panel, const Steps& steps,
                             const loop::Value& to) const {
  const int kr = microkernel.type.kr;
  b_.loop(0, ceil_div(columns_in(panel), lanes_), width / lanes_, [&](const Dim& vector) {
    Dims columns;
    for (int i = 0; i < lanes_; ++i) {
      // Past the last column, that one is read again.
      const Dim column = panel * width + vector * lanes_ + i;
      columns.push_back(b_.let(min(column, gemm_.n - 1), gemm_.n));
    }
    const int run = lanes_ * kr;
    b_.loop(0, ceil_div(steps.count, run), ceil_div(steps.most, run), [&](const Dim& turn) {
      const Dim first = turn * run;
      const bool is_whole = steps.count % run == 0;
      const Dim left = steps.count - 1 - first;
      const Lanes lanes{run, is_whole ? loop::Value() : b_.holds(left - b_.lane(run))};
      std::vector<loop::Value> square;
      for (const Dim& column : columns) {
        const Dims index = stored_index(item, steps.first + first + b_.lane(run), column);
        square.push_back(as_words(b_.broadcast(weight(index, lanes), run)));
      }
      square = b_.transpose(std::move(square));
      for (int i = 0; i < lanes_; ++i) {
        b_.when_holds(is_whole ? 0 : left - i * kr, [&] {
          const Dim place = first + i * kr;
          const Dim step = place % taps() * (gemm_.k / taps()) + place / taps();
          b_.store(as_words(b_.offset(to, step * width + vector * run)), square[i]);
        });
      }
    });
  });
}

}  // namespace trivet::cpu
