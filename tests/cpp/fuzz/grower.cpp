#include "fuzz/grower.h"

#include <algorithm>
#include <ranges>

#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

// A step that goes beyond one of these is thrown away.
constexpr int64_t most_elements = 4000;  // The interpreter is slow.
constexpr int64_t most_axes = 5;
constexpr double most_error = 0.01;  // A wrong element is off by about 1.

/// The product of two operands within this is exact.
constexpr double largest_operand = 4000;

}  // namespace

Tensor whole_numbers(DType type, const Ints& shape, Random& random) {
  const bool has_sign = is_float(type) || is_signed(type);
  const int64_t high = type == DType::Bool ? 1 : largest_element;
  Tensor result(type, shape);
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t number = random.between(has_sign ? -high : 0, high);
    write_element(result, i, make_scalar(type, static_cast<double>(number)));
  }
  return result;
}

Dim or_one(const Dim& symbol) { return Dim::symbol(symbol.atom()->name + "_or_1"); }

Grower::Grower(Graph& graph, uint64_t seed, Dims symbols, Bindings& largest)
    : graph_(graph),
      random_(seed),
      symbols_(std::move(symbols)),
      largest_(largest),
      may_need_vm_(random_.one_in(3)) {
  Dims shape(random_.between(1, 4));
  do {
    for (Dim& length : shape) length = size();
  } while (most(trivet::product(shape)) > most_elements / 4);
  terms_.push_back(source(any_type(), shape));
}

Grower::Grower(const Grower& outer, ops::Region& region, uint64_t seed)
    : graph_(region.graph()),
      random_(seed),
      symbols_(outer.symbols_),
      largest_(outer.largest_),
      depth_(outer.depth_ + 1),
      may_need_vm_(depth_ < 2) {
  for (const Term& term : {outer.exact(outer.terms_.back()), random_.pick(outer.terms_)}) {
    terms_.push_back(term.moved(region.capture(term.value)));
  }
}

void Grower::grow(int64_t count) {
  while (count > 0) {
    const Term x = random_.one_in(6) ? random_.pick(terms_) : terms_.back();
    const Term y = step(tamed(x, largest_operand));
    if (y.value == x.value || y.error > most_error || y.value.rank() > most_axes) continue;
    if (most(trivet::product(y.value.shape())) > most_elements) continue;
    terms_.push_back(y);
    --count;
  }
}

Term Grower::step(const Term& x) {
  using Step = Term (Grower::*)(const Term&);
  // Those that are listed twice come twice as often.
  static const std::vector<Step> plain{
      &Grower::unary,      &Grower::curve,    &Grower::binary,   &Grower::binary,
      &Grower::binary,     &Grower::discrete, &Grower::cast,     &Grower::reshape,
      &Grower::reshape,    &Grower::view,     &Grower::view,     &Grower::view,
      &Grower::pad,        &Grower::concat,   &Grower::gather,   &Grower::reduce,
      &Grower::normalise,  &Grower::reduce,   &Grower::product,  &Grower::product,
      &Grower::convolve,   &Grower::convolve, &Grower::pool,     &Grower::order,
      &Grower::branch_out, &Grower::shrink,   &Grower::upsample, &Grower::classify};
  static const std::vector<Step> control{&Grower::cut_by_data, &Grower::branch, &Grower::loop};
  const Step chosen = random_.pick(may_need_vm_ && random_.one_in(5) ? control : plain);
  return (this->*chosen)(x.value.rank() == 0 ? fitted(x, {1}) : x);
}

/// Few sizes, so that axes are often alike and a mix-up of them still has the right type.
int64_t Grower::number() {
  return random_.one_in(60) ? 0 : random_.pick<int64_t>({1, 2, 3, 4, 4, 4, 8, 9, 17, 32});
}

Dim Grower::size() {
  return !symbols_.empty() && random_.one_in(2) ? random_.pick(symbols_) : number();
}

/// Mostly float32, which has the most passes and kernel templates.
DType Grower::number_type() {
  if (!random_.one_in(4)) return DType::F32;
  return random_.pick<DType>({DType::F64, DType::F64, DType::I8, DType::I16, DType::I32, DType::I64,
                              DType::U8, DType::U16, DType::U32, DType::U64});
}

DType Grower::any_type() {
  if (!random_.one_in(5)) return number_type();
  return random_.pick<DType>({DType::Bool, DType::F16, DType::BF16});
}

int64_t Grower::axis_of(Value x) { return random_.between(0, x.rank() - 1); }

int64_t Grower::most(const Dim& size) const { return evaluate(size, largest_); }

Term Grower::weights(DType type, const Ints& shape) {
  return {ops::constant(graph_, whole_numbers(type, shape, random_)), largest_element};
}

Term Grower::source(DType type, const Dims& shape) {
  if (depth_ > 0) return latest_as(type, shape);
  // An input's size is a number or a name. It is cropped to a formula.
  Dims given = shape;
  for (Dim& length : given) {
    const auto is_it = [&](const Dim& name) { return length == name || length == or_one(name); };
    if (std::ranges::none_of(symbols_, is_it)) length = most(length);
  }
  const Value input = graph_.input(fmt::format("x{}", graph_.inputs().size()), {type, given});
  return fitted({input, largest_element}, shape);
}

Term Grower::latest_as(DType type, const Dims& shape) {
  return tamed(converted(fitted(exact(terms_.back()), shape), type), 2 * largest_element);
}

Term Grower::partner(const Term& x) {
  const DType type = x.value.dtype();
  // An earlier term makes a diamond.
  std::vector<Term> alike;
  for (const Term& other : terms_) {
    if (other.value != x.value && other.value.type() == x.value.type()) alike.push_back(other);
  }
  if (!alike.empty() && !random_.one_in(3)) return tamed(random_.pick(alike), largest_operand);
  Dims shape = part(x.value.shape(), random_.between(0, x.value.rank()));
  const bool is_weight = !random_.one_in(3);
  for (Dim& length : shape) {
    if (random_.one_in(3) || (is_weight && !length.is_constant())) length = 1;
    if (depth_ == 0 && std::ranges::count(symbols_, length) > 0 && random_.one_in(2)) {
      length = or_one(length);
    }
  }
  if (is_weight) return weights(type, shape_at(shape, {}));
  if (!random_.one_in(4)) return source(type, shape);
  const Dim& length = x.value.dim(-1);
  return tamed(converted({ops::iota(graph_, length), static_cast<double>(most(length))}, type), 99);
}

Value Grower::indices(const Dims& shape, const Dim& extent) {
  const DType type = random_.one_in(3) ? DType::I32 : DType::I64;
  const std::optional<Ints> fixed = constants(shape);
  const Value any =
      (fixed && random_.one_in(2) ? weights(type, *fixed) : source(type, shape)).value;
  return ops::apply(Op::Rem, {any, ops::dim_like(any, extent)});
}

Term Grower::as_number(const Term& x) {
  if (is_half(x.value.dtype())) return converted(x, DType::F32);
  return x.value.dtype() == DType::Bool ? converted(x, number_type()) : x;
}

Term Grower::as_float(const Term& x) {
  return converted(x, x.value.dtype() == DType::F64 ? DType::F64 : DType::F32);
}

Term Grower::exact(const Term& x) const {
  if (x.is_exact()) return x;
  const Term& found = *std::ranges::find_if(std::views::reverse(terms_), &Term::is_exact);
  return tamed(found.value.rank() == 0 ? fitted(found, {1}) : found, largest_operand);
}

}  // namespace trivet::test
