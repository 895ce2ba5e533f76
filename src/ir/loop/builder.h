// Writes a kernel in the loop IR.
//
// Kernel templates do their index arithmetic in Dims, so that it is simplified before it becomes
// code. Each pure operation goes into the outermost block that has its operands, which is all the
// loop-invariant code motion that a kernel needs. Scalars are broadcast where they meet vectors.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <optional>

#include "ir/loop/ir.h"

namespace trivet::loop {

class Builder {
 public:
  using Body = std::function<void()>;
  using LoopBody = std::function<void(const Dim&)>;

  Builder();
  Kernel finish(const Dim& tasks) &&;

  // What the kernel is given.

  Value buffer(int64_t number, DType element);
  Value next_weights(DType element);
  /// A new part of the thread's scratch memory, aligned to a cache line.
  Value scratch(DType element, const Dim& count);
  /// The half-open range of the tasks to run, out of `tasks`.
  std::pair<Dim, Dim> task_range(const Dim& tasks);
  /// The task that left the scratch memory as it is, or -1.
  Dim previous_task(const Dim& tasks);

  // On a GPU, a task is a block of threads.

  /// The block's number, out of `tasks`.
  Dim task(const Dim& tasks);
  /// The thread's number in its block. The first call says how many the block has.
  Dim thread(int threads);
  /// See Kernel::resident_blocks.
  void leave_registers_for(int blocks) { kernel_.resident_blocks = blocks; }
  /// See Kernel::is_architecture_specific.
  void mark_architecture_specific() { kernel_.is_architecture_specific = true; }
  /// A new part of the block's shared memory, aligned to `shared_alignment`.
  Value shared(DType element, int64_t count);
  /// Makes the block take at least so much, whether or not it is used.
  void claim_shared(int64_t bytes) { kernel_.shared_bytes = std::max(kernel_.shared_bytes, bytes); }
  /// Calls an intrinsic of the target, in its place among the loads and stores. A CPU's go by
  /// LLVM's names.
  Value call(std::string callee, std::vector<Value> args, std::optional<Type> result = {});

  // Indices.

  /// `d` as an int64: a vector if it depends on a symbol that is bound to one.
  Value index(const Dim& d);
  bool is_vector(const Dim& d) const;
  /// A new variable in [0, extent) that stands for `value`.
  Dim bind(const Value& value, const Dim& extent);
  /// Hides `d` behind a variable in [0, extent), to keep later arithmetic simple.
  Dim let(const Dim& d, const Dim& extent);
  /// The variable that is 0 in the first of `lanes` lanes, 1 in the next, and so on.
  Dim lane(int lanes);
  /// Whether `d` is not negative.
  Value holds(const Dim& d);

  // Pure operations.

  Value constant(const Scalar& value, int lanes = 1);
  Value constant_like(const Value& like, double value);
  Value apply(Op op, std::vector<Value> args);
  Value mul_add(const Value& a, const Value& b, const Value& c);
  /// The same in float32, but alike on all processors.
  Value fused_mul_add(const Value& a, const Value& b, const Value& c);
  /// See Opcode::Dot.
  Value dot(const Value& sum, const Value& a, const Value& b);
  /// See Opcode::LookUp.
  Value look_up(const Value& table, const Value& codes);
  Value convert(const Value& x, DType to);
  /// The lanes are as many as keep the bytes the same. A pointer stays one.
  Value bitcast(const Value& x, DType to);
  Value broadcast(const Value& x, int lanes);
  Value extract(const Value& x, int first, int lanes = 1);
  Value insert(const Value& vector, int lane, const Value& x);
  Value join_lanes(const Value& low, const Value& high);
  /// As many vectors as each has lanes: lane j of vector i becomes lane i of vector j.
  std::vector<Value> transpose(std::vector<Value> square);
  /// Each block of `size` lanes changes places with its neighbour.
  Value swap_blocks(const Value& x, int size);
  /// Combines the lanes by `op`, in a fixed order, until `lanes` are left.
  Value fold_lanes(Op op, Value x, int lanes = 1);
  /// As folding by `Or`, in one instruction of a CPU.
  Value any(const Value& mask);
  Value offset(const Value& pointer, const Dim& elements);

  // Memory and variables. A null mask means all lanes.

  Value load(const Value& pointer, int lanes, const Value& mask = {});
  void store(const Value& pointer, const Value& x, const Value& mask = {});
  /// See Opcode::Raise.
  void raise(const Value& pointer, const Value& x);
  void prefetch(const Value& pointer);
  /// See Opcode::Stream.
  void stream(const Value& pointer);
  void settle(std::vector<Value> vectors);
  Value variable(const Value& initial);
  Value get(const Value& variable);
  void set(const Value& variable, const Value& x);

  // Control.

  void loop(const Dim& extent, const LoopBody& body);
  /// From `begin` up to `end`, both of which lie within [0, extent].
  void loop(const Dim& begin, const Dim& end, const Dim& extent, const LoopBody& body);
  /// Over the multiples of `step` below `end`, which is one of them.
  void loop_by(int64_t step, const Dim& end, const LoopBody& body);
  void loops(const Dims& shape, const std::function<void(const Dims&)>& body);
  void when(const Value& condition, const Body& then, const Body& otherwise = {});
  /// Branches on whether `d` is not negative. Where that is known, only one side is emitted.
  void when_holds(const Dim& d, const Body& then, const Body& otherwise = {});
  void fail(int64_t status, const Value& index, const Value& extent);

  /// One line, which says what the statements after it do.
  void comment(std::string text);

 private:
  struct Scope {
    Block block;
    std::map<Dim, Value, DimOrder> indices;
  };

  int depth() const { return static_cast<int>(scopes_.size()) - 1; }
  Value emit(Stmt stmt, int depth);
  Value pure(Stmt stmt, const Type& type);
  Value effect(Stmt stmt, const Type& type);
  Block nested(const Body& body);
  void counted(const Dim& begin, const Dim& end, int64_t step,
               const std::function<void(const Value&)>& body);
  const Value* known(const Dim& d) const;
  Value lower_sum(const Dim& d);
  Value lower_atom(const Atom& atom);
  Value lower_division(const Atom& atom);
  std::vector<Value> match_lanes(std::vector<Value> values);

  Kernel kernel_;
  std::deque<Scope> scopes_;
  std::map<int, Dim> lanes_;
  std::optional<Dim> thread_;
};

}  // namespace trivet::loop
