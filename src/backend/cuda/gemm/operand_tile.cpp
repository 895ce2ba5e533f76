// An operand is copied in chunks where it lies so in memory. Any other, such as a cast input or an
// image of three channels, is computed on the way in.
#include "backend/cuda/gemm/operand_tile.h"

#include <algorithm>
#include <numeric>

#include "backend/cuda/gemm/tiling.h"
#include "backend/evaluator.h"
#include "ir/expr/shape.h"
#include "support/memory.h"

namespace trivet::cuda {
namespace {

/// A load cannot pass the store before it, so several chunks are computed before any is stored.
constexpr int64_t most_loaded_at_once = 4;

/// Where the stored value that `x` is mostly made from has the element for `index`.
std::optional<Location> locate_source(const KernelBuilder& b, Value x, Dims index) {
  while ((x->role == Role::View || x->role == Role::Elementwise) && !x->operands.empty()) {
    if (x->role == Role::View)
      index = substitute(x->definition->body->dims, pair_up(x->definition->index, index));
    const auto full =
        std::ranges::find_if(x->operands, [](Value y) { return !y->is(prim::broadcast); });
    x = full == x->operands.end() ? x->operands[0] : *full;
  }
  return b.locate(x, index);
}

}  // namespace

OperandTile::OperandTile(KernelBuilder& b, Operand operand, Side side, int lines, int depth,
                         int threads, bool is_swizzled)
    : b_(b),
      operand_(std::move(operand)),
      lines_(lines),
      depth_(depth),
      threads_(threads),
      chunk_(widest_access / static_cast<int>(size_of(operand_.type()))),
      is_swizzled_(is_swizzled),
      along_depth_(side == Side::Left || way_along(false) <= way_along(true)),
      way_(way_along(along_depth_)),
      panel_(operand_.panel == fragment_columns ? fragment_columns : lines),
      // One more chunk puts the rows of a fragment on different banks.
      panel_stride_(panel_ == fragment_columns ? panel_ : panel_ + chunk_) {}

OperandTile::Way OperandTile::way_along(bool depth) const {
  const Way whole = way_for(depth, chunk_);
  const bool has_halves =
      whole == Way::Elements && depth && way_for(depth, chunk_ / 2) == Way::Copies;
  return has_halves ? Way::Halves : whole;
}

OperandTile::Way OperandTile::way_for(bool depth, int elements) const {
  const Dim& length = depth ? operand_.depth : operand_.lines;
  if (length % elements != 0) return Way::Elements;
  const Dim lane = Dim::variable(elements);
  const Dim along = Dim::variable(length / elements) * elements + lane;
  const Dim across = Dim::variable(depth ? operand_.lines : operand_.depth);
  const auto [index, conditions] =
      depth ? operand_.element(across, along) : operand_.element(along, across);
  const std::optional<Location> source = locate_source(b_, operand_.value, index);
  const auto varies = [&](const Dim& d) { return depends_on(d, lane); };
  if (!source || std::ranges::any_of(conditions, varies)) return Way::Elements;
  const Dim start = source->address - lane;
  if (varies(start)) return Way::Elements;
  const bool is_stored =
      operand_.type() == operand_.value.dtype() && b_.locate(operand_.value, index);
  return is_stored && start % elements == 0 ? Way::Copies : Way::Vectors;
}

int64_t OperandTile::bytes() const {
  if (is_swizzled_) return lines_ * depth_ / chunk_ * int64_t{widest_access};
  const int elements =
      along_depth_ ? lines_ * (depth_ + chunk_) : lines_ / panel_ * depth_ * panel_stride_;
  return round_up(elements / chunk_ * int64_t{widest_access}, loop::shared_alignment);
}

int64_t OperandTile::most_bytes(int lines, int depth, int element_bytes) {
  // Whichever way the chunks run, each run of them may be padded by one.
  return int64_t{lines} * depth * element_bytes + int64_t{std::max(lines, depth)} * widest_access +
         loop::shared_alignment;
}

bool OperandTile::is_constant() const {
  const std::vector<NamedValue>& inputs = b_.group().body.inputs();
  const size_t number =
      std::ranges::find(inputs, operand_.value, &NamedValue::value) - inputs.begin();
  return number < inputs.size() && b_.group().inputs[number]->is(prim::constant);
}

loop::Value OperandTile::at(const loop::Value& memory, const Dim& line, const Dim& k) const {
  return b_.offset(b_.bitcast(memory, operand_.type()), position(line, k));
}

Dim OperandTile::position(const Dim& line, const Dim& k) const {
  if (is_swizzled_) {
    const Dim& row = along_depth_ ? line : k;
    const Dim& along = along_depth_ ? k : line;
    const loop::Value place = b_.apply(Op::Xor, {b_.index(along / chunk_ % 8), b_.index(row % 8)});
    return (along / square_side * (along_depth_ ? lines_ : depth_) + row) * square_side +
           b_.bind(place, 8) * chunk_ + along % chunk_;
  }
  return along_depth_ ? line * (depth_ + chunk_) + k
                      : (line / panel_ * depth_ + k) * panel_stride_ + line % panel_;
}

/// The line and K. Neighbouring threads take what is likely to be adjacent in memory.
std::pair<Dim, Dim> OperandTile::chunk_start(const Dim& number) const {
  if (way_ == Way::Elements) return {number % lines_, number / lines_ * chunk_};
  if (along_depth_) return {number / (depth_ / piece()), number % (depth_ / piece()) * piece()};
  const Dims index = unflatten(number, {lines_ / panel_, depth_, panel_ / chunk_});
  return {index[0] * panel_ + index[2] * chunk_, index[1]};
}

void OperandTile::stage(const loop::Value& memory, const Dim& first_line,
                        const Dim& first_k) const {
  const int chunks = lines_ * depth_ / piece();
  const int64_t rounds = ceil_div(chunks, threads_);
  const auto number = [&](const Dim& round) { return round * threads_ + b_.thread(threads_); };
  const int64_t loaded_at_once = std::gcd(rounds, most_loaded_at_once);
  if (way_ == Way::Vectors && along_depth_ && chunks % threads_ == 0) {
    return b_.loop(rounds / loaded_at_once, [&](const Dim& batch) {
      std::vector<std::pair<loop::Value, loop::Value>> loaded;
      for (int i = 0; i < loaded_at_once; ++i) {
        const auto [line, k] = chunk_start(number(batch * loaded_at_once + i));
        // Lines beyond the last only make sums that are dropped, and a branch would cost a wait.
        const Dim nearest = b_.let(min(first_line + line, operand_.lines - 1), operand_.lines);
        loaded.emplace_back(at(memory, line, k), compute_chunk(nearest, first_k + k));
      }
      for (const auto& [to, chunk] : loaded) b_.store(to, chunk);
    });
  }
  const auto round = [&](const Dim& i) {
    b_.when_holds(chunks - 1 - number(i), [&] {
      const auto [line, k] = chunk_start(number(i));
      stage_chunk(at(memory, line, k), first_line + line, first_k + k);
    });
  };
  if (!is_copied()) return b_.loop(rounds, round);
  for (int64_t i = 0; i < rounds; ++i) round(i);
}

void OperandTile::stage_chunk(const loop::Value& to, const Dim& line, const Dim& k) const {
  if (!is_copied()) return b_.store(to, compute_chunk(line, k));
  const Element first = element(line, k);
  const Location from = *b_.locate(operand_.value, first.index);
  start_copy(b_, to, b_.offset(from.buffer, recombine(from.address)),
             widest_access * piece() / chunk_, all_hold(first.conditions));
}

loop::Value OperandTile::compute_chunk(const Dim& line, const Dim& k) const {
  if (way_ == Way::Elements) {
    loop::Value chunk = b_.constant(make_scalar(operand_.type(), 0), chunk_);
    for (int i = 0; i < chunk_; ++i) chunk = b_.insert(chunk, i, compute(element(line, k + i), 1));
    return chunk;
  }
  const Dim lane = b_.lane(chunk_);
  const Element all = along_depth_ ? element(line, k + lane) : element(line + lane, k);
  return compute({all.index, element(line, k).conditions}, chunk_);
}

Element OperandTile::element(const Dim& line, const Dim& k) const {
  Element found = operand_.element(line, k);
  found.conditions = join({operand_.lines - 1 - line, operand_.depth - 1 - k}, found.conditions);
  std::erase_if(found.conditions, [](const Dim& d) { return proves_le(0, d); });
  return found;
}

/// Null if there is none.
loop::Value OperandTile::all_hold(const Dims& conditions) const {
  loop::Value all;
  for (const Dim& d : conditions) all = all ? b_.apply(Op::And, {all, b_.holds(d)}) : b_.holds(d);
  return all;
}

loop::Value OperandTile::compute(const Element& element, int lanes) const {
  const auto evaluate = [&] {
    const loop::Value x = Evaluator(b_, {lanes}).value(operand_.value, element.index);
    return b_.broadcast(b_.convert(x, operand_.type()), lanes);
  };
  if (element.conditions.empty()) return evaluate();
  const loop::Value result = b_.variable(b_.constant(make_scalar(operand_.type(), 0), lanes));
  b_.when(all_hold(element.conditions), [&] { b_.set(result, evaluate()); });
  return b_.get(result);
}

}  // namespace trivet::cuda
