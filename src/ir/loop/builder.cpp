#include "ir/loop/builder.h"

#include <algorithm>

#include "ir/expr/shape.h"
#include "support/memory.h"

namespace trivet::loop {

Builder::Builder() : scopes_(1) {}

Kernel Builder::finish(const Dim& tasks) && {
  kernel_.body = std::move(scopes_.front().block);
  kernel_.tasks = tasks;
  return std::move(kernel_);
}

Value Builder::emit(Stmt stmt, int depth) {
  invariant(depth < std::ssize(scopes_), "an operand is out of scope");
  stmt.result.id = kernel_.value_count++;
  stmt.result.depth = depth;
  // The blocks that are still open join this one when they close, so they come after the statement.
  return scopes_[depth].block.emplace_back(std::move(stmt)).result;
}

Value Builder::pure(Stmt stmt, const Type& type) {
  int outermost = 0;
  for (const Value& arg : stmt.args) outermost = std::max(outermost, arg.depth);
  stmt.result.type = type;
  return emit(std::move(stmt), outermost);
}

Value Builder::effect(Stmt stmt, const Type& type) {
  stmt.result.type = type;
  return emit(std::move(stmt), depth());
}

Block Builder::nested(const Body& body) {
  scopes_.emplace_back();
  if (body) body();
  Block block = std::move(scopes_.back().block);
  scopes_.pop_back();
  return block;
}

std::vector<Value> Builder::match_lanes(std::vector<Value> values) {
  int lanes = 1;
  for (const Value& value : values) lanes = std::max(lanes, value.type.lanes);
  for (Value& value : values) value = broadcast(value, lanes);
  return values;
}

Value Builder::buffer(int64_t number, DType element) {
  return pure({.opcode = Opcode::Buffer, .number = number}, {element, 1, true});
}

Value Builder::next_weights(DType element) {
  return pure({Opcode::NextWeights}, {element, 1, true});
}

Value Builder::scratch(DType element, const Dim& count) {
  const auto size = static_cast<int64_t>(size_of(element));
  const Value start =
      offset(pure({Opcode::Scratch}, {element, 1, true}), kernel_.scratch_bytes / size);
  kernel_.scratch_bytes = kernel_.scratch_bytes + ceil_div(count * size, cache_line) * cache_line;
  return start;
}

std::pair<Dim, Dim> Builder::task_range(const Dim& tasks) {
  const Value first = pure({Opcode::FirstTask}, {});
  const Value last =
      apply(Op::Add, {first, apply(Op::Sub, {pure({Opcode::TaskCount}, {}), index(1)})});
  return {bind(first, tasks), bind(last, tasks) + 1};
}

Dim Builder::task(const Dim& tasks) { return bind(pure({Opcode::FirstTask}, {}), tasks); }

Dim Builder::thread(int threads) {
  if (!thread_) {
    kernel_.threads = threads;
    thread_ = bind(pure({Opcode::Thread}, {}), threads);
  }
  invariant(threads == kernel_.threads, "a kernel has blocks of two sizes");
  return *thread_;
}

Value Builder::shared(DType element, int64_t count) {
  const auto size = static_cast<int64_t>(size_of(element));
  const Value start =
      offset(pure({Opcode::Shared}, {element, 1, true}), kernel_.shared_bytes / size);
  kernel_.shared_bytes += round_up(count * size, shared_alignment);
  return start;
}

Value Builder::call(std::string callee, std::vector<Value> args, std::optional<Type> result) {
  Stmt stmt{.opcode = Opcode::Call, .args = std::move(args), .text = std::move(callee)};
  if (result) return effect(std::move(stmt), *result);
  scopes_.back().block.push_back(std::move(stmt));
  return {};
}

void Builder::comment(std::string text) {
  scopes_.back().block.push_back({.opcode = Opcode::Comment, .text = std::move(text)});
}

Dim Builder::previous_task(const Dim& tasks) {
  return bind(apply(Op::Add, {pure({Opcode::PreviousTask}, {}), index(1)}), tasks + 1) - 1;
}

Value Builder::constant(const Scalar& value, int lanes) {
  if (is_float(value.dtype) && value.integer != 0) {  // A NaN that must keep its bits.
    const DType bits = unsigned_of_size(size_of(value.dtype));
    return bitcast(constant(reinterpret(value, bits), lanes), value.dtype);
  }
  return pure({.opcode = Opcode::Constant, .constant = value}, {value.dtype, lanes});
}

Value Builder::constant_like(const Value& like, double value) {
  return constant(make_scalar(like.type.element, value), like.type.lanes);
}

Value Builder::apply(Op op, std::vector<Value> args) {
  args = match_lanes(std::move(args));
  Type type = args.back().type;
  type.element = result_type(op, type.element);
  return pure({.opcode = Opcode::Apply, .args = std::move(args), .op = op}, type);
}

Value Builder::mul_add(const Value& a, const Value& b, const Value& c) {
  const std::vector<Value> args = match_lanes({a, b, c});
  return pure({Opcode::MulAdd, args}, args[0].type);
}

Value Builder::fused_mul_add(const Value& a, const Value& b, const Value& c) {
  const std::vector<Value> args = match_lanes({a, b, c});
  return pure({.opcode = Opcode::MulAdd, .args = args, .number = 1}, args[0].type);
}

Value Builder::dot(const Value& sum, const Value& a, const Value& b) {
  return pure({Opcode::Dot, {sum, a, b}}, sum.type);
}

Value Builder::look_up(const Value& table, const Value& codes) {
  return pure({Opcode::LookUp, {table, codes}}, codes.type);
}

Value Builder::convert(const Value& x, DType to) {
  return x.type.element == to ? x : pure({Opcode::Convert, {x}}, {to, x.type.lanes});
}

Value Builder::bitcast(const Value& x, DType to) {
  if (x.type.pointer) return pure({Opcode::Bitcast, {x}}, {to, x.type.lanes, true});
  return pure({Opcode::Bitcast, {x}}, {to, static_cast<int>(x.type.bytes() / Type{to}.bytes())});
}

Value Builder::broadcast(const Value& x, int lanes) {
  return x.type.lanes == lanes ? x : pure({Opcode::Broadcast, {x}}, x.type.with_lanes(lanes));
}

Value Builder::extract(const Value& x, int first, int lanes) {
  return pure({.opcode = Opcode::Extract, .args = {x}, .number = first}, x.type.with_lanes(lanes));
}

Value Builder::insert(const Value& vector, int lane, const Value& x) {
  return pure({.opcode = Opcode::Insert, .args = {vector, x}, .number = lane}, vector.type);
}

Value Builder::join_lanes(const Value& low, const Value& high) {
  return pure({Opcode::Join, {low, high}}, low.type.with_lanes(2 * low.type.lanes));
}

std::vector<Value> Builder::transpose(std::vector<Value> square) {
  const Type type = square[0].type;
  // Each round swaps the blocks off the diagonal of each square of twice their size.
  for (int size = type.lanes / 2; size >= 1; size /= 2) {
    for (int i = 0; i < type.lanes; ++i) {
      if ((i & size) != 0) continue;
      const std::vector<Value> pair{square[i], square[i + size]};
      square[i] = pure({.opcode = Opcode::EvenBlocks, .args = pair, .number = size}, type);
      square[i + size] = pure({.opcode = Opcode::OddBlocks, .args = pair, .number = size}, type);
    }
  }
  return square;
}

Value Builder::swap_blocks(const Value& x, int size) {
  const Value odd = pure({.opcode = Opcode::OddBlocks, .args = {x, x}, .number = size}, x.type);
  return pure({.opcode = Opcode::EvenBlocks, .args = {odd, x}, .number = size}, x.type);
}

Value Builder::fold_lanes(Op op, Value x, int lanes) {
  for (int half = x.type.lanes / 2; half >= lanes; half /= 2) {
    x = apply(op, {extract(x, 0, half), extract(x, half, half)});
  }
  return x;
}

Value Builder::any(const Value& mask) {
  return mask.type.lanes == 1 ? mask : pure({Opcode::Any, {mask}}, {DType::Bool});
}

Value Builder::offset(const Value& pointer, const Dim& elements) {
  // The constant goes last, where it can become part of an instruction's address.
  Value result = pointer;
  for (const Dim& step : {elements - elements.offset(), Dim(elements.offset())}) {
    if (step == 0) continue;
    const Value amount = index(step);
    result = pure({Opcode::Offset, {result, amount}},
                  result.type.with_lanes(std::max(result.type.lanes, amount.type.lanes)));
  }
  return result;
}

Value Builder::load(const Value& pointer, int lanes, const Value& mask) {
  Stmt stmt{Opcode::Load, {pointer}};
  if (mask) stmt.args.push_back(mask);
  return effect(std::move(stmt), {pointer.type.element, lanes});
}

void Builder::store(const Value& pointer, const Value& x, const Value& mask) {
  Stmt stmt{Opcode::Store, {pointer, x}};
  if (mask) stmt.args.push_back(mask);
  scopes_.back().block.push_back(std::move(stmt));
}

void Builder::raise(const Value& pointer, const Value& x) {
  scopes_.back().block.push_back({Opcode::Raise, {pointer, x}});
}

void Builder::prefetch(const Value& pointer) {
  scopes_.back().block.push_back({Opcode::Prefetch, {pointer}});
}

void Builder::stream(const Value& pointer) {
  scopes_.back().block.push_back({Opcode::Stream, {pointer}});
}

void Builder::settle(std::vector<Value> vectors) {
  scopes_.back().block.push_back({Opcode::Settle, std::move(vectors)});
}

Value Builder::variable(const Value& initial) {
  const Value made = effect({Opcode::Variable}, initial.type);
  set(made, initial);
  return made;
}

Value Builder::get(const Value& variable) {
  return effect({Opcode::Get, {variable}}, variable.type);
}

void Builder::set(const Value& variable, const Value& x) {
  const Value wide = broadcast(x, variable.type.lanes);
  scopes_.back().block.push_back({Opcode::Set, {variable, wide}});
}

void Builder::loop(const Dim& extent, const LoopBody& body) { loop(0, extent, extent, body); }

void Builder::loop(const Dim& begin, const Dim& end, const Dim& extent, const LoopBody& body) {
  if (proves_le(end, begin)) return;
  if (end - begin == 1) {
    body(begin);
    return;
  }
  counted(begin, end, 1, [&](const Value& counter) { body(bind(counter, extent)); });
}

void Builder::loop_by(int64_t step, const Dim& end, const LoopBody& body) {
  if (proves_le(end, 0)) return;
  counted(0, end, step, [&](const Value& counter) { body(bind(counter, end)); });
}

void Builder::counted(const Dim& begin, const Dim& end, int64_t step,
                      const std::function<void(const Value&)>& body) {
  Stmt stmt{
      Opcode::For, {index(begin), index(end)}, {kernel_.value_count++, {}, depth() + 1}, step};
  stmt.body = nested([&] { body(stmt.result); });
  scopes_.back().block.push_back(std::move(stmt));
}

void Builder::loops(const Dims& shape, const std::function<void(const Dims&)>& body) {
  if (shape.empty()) {
    body({});
    return;
  }
  loop(shape[0], [&](const Dim& i) {
    loops(part(shape, 1), [&](const Dims& rest) { body(join({i}, rest)); });
  });
}

void Builder::when(const Value& condition, const Body& then, const Body& otherwise) {
  Stmt stmt{Opcode::If, {condition}};
  stmt.body = nested(then);
  stmt.otherwise = nested(otherwise);
  scopes_.back().block.push_back(std::move(stmt));
}

void Builder::when_holds(const Dim& d, const Body& then, const Body& otherwise) {
  if (proves_le(0, d)) {
    then();
  } else if (!proves_le(d, -1)) {
    when(holds(d), then, otherwise);
  } else if (otherwise) {
    otherwise();
  }
}

void Builder::fail(int64_t status, const Value& index, const Value& extent) {
  scopes_.back().block.push_back(
      {.opcode = Opcode::Fail, .args = {index, extent}, .number = status});
}

}  // namespace trivet::loop
