// The loop IR: structured statements over explicit vectors, in SSA form. A statement's result can
// be used by the later statements of its block, and by the blocks inside those.
#pragma once

#include <string>
#include <vector>

#include "ir/expr/dim.h"
#include "ir/expr/scalar.h"

namespace trivet::loop {

struct Type {
  DType element = DType::I64;
  int lanes = 1;
  bool pointer = false;  ///< Each lane is the address of an `element`.

  bool operator==(const Type&) const = default;
  Type with_lanes(int count) const { return {element, count, pointer}; }
  int64_t bytes() const { return lanes * static_cast<int64_t>(size_of(element)); }
};

struct Value {
  int id = -1;
  Type type;
  int depth = 0;  ///< How many blocks enclose its definition.

  explicit operator bool() const { return id >= 0; }
};

enum class Opcode : uint8_t {
  // What a kernel is given. See KernelArgs.
  Buffer,     ///< Number `number`.
  Size,       ///< Number `number`.
  FirstTask,  ///< On a GPU, the block's only one.
  TaskCount,
  PreviousTask,
  Scratch,
  NextWeights,
  Thread,  ///< On a GPU, its number in the block.
  Shared,  ///< On a GPU, the block's shared memory.

  // Pure operations.
  Constant,
  LaneIndex,  ///< 0, 1, 2 and so on.
  Apply,      ///< `op`, on operands with equal numbers of lanes.
  MulAdd,     ///< a*b + c, rounded once or twice. If `number` is 1, the product is not rounded.
  /// On a CPU, (sum, a, b): adds to each lane the products of its share of the narrower lanes.
  /// Integers that the lane cannot hold wrap or saturate, each time alike. Floats may lose their
  /// denormals.
  Dot,
  /// On a CPU, (table, codes): the one of 16 bytes that each code names. No code is over 15.
  LookUp,
  Convert,  ///< As `trivet::convert`.
  Bitcast,  ///< To a type of as many bytes in all, or from one pointer to another.
  Broadcast,
  Extract,  ///< The lanes from `number` on, as many as the result has.
  Insert,   ///< (vector, scalar), at lane `number`.
  Join,     ///< (a, b), as one vector of twice their lanes.
  /// (a, b), in blocks of `number` lanes: a's even blocks alternate with b's. Then the odd ones.
  EvenBlocks,
  OddBlocks,
  Any,     ///< On a CPU, whether any lane of a mask is set.
  Offset,  ///< (pointer, elements)

  // Memory. A scalar pointer means adjacent elements; a vector of them, a gather or a scatter.
  Load,      ///< (pointer, [mask]). Lanes that are masked off are 0.
  Store,     ///< (pointer, value, [mask])
  Raise,     ///< (pointer, integer). On a CPU, atomically stores the integer if it is greater.
  Prefetch,  ///< (pointer), into the second-level cache. It never faults.
  Stream,    ///< The same for memory that is read soon and once, into the cache that suits that.
  /// (vectors...). Asks that they be in registers before any later access to memory. With none, it
  /// asks that all vector registers be free.
  Settle,

  Call,     ///< Of the target's intrinsic named `text`. Several results are the lanes of one.
  Comment,  ///< `text`, for a reader of the generated code.

  // Mutable variables, which end up in registers.
  Variable,  ///< The next statement sets it.
  Get,       ///< (variable)
  Set,       ///< (variable, value)

  For,   ///< (begin, end), by `number`. The result is the counter, and only `body` sees it.
  If,    ///< (condition)
  Fail,  ///< (index, extent). Returns the status `number`.
};

struct Stmt;
using Block = std::vector<Stmt>;

struct Stmt {
  Opcode opcode;
  std::vector<Value> args;
  Value result;
  int64_t number = 0;
  Op op = Op::Add;
  Scalar constant;
  std::string text;
  Block body;
  Block otherwise;
};

/// One row of all 32 banks.
inline constexpr int64_t shared_alignment = 128;

struct Kernel {
  std::string name;
  Block body;
  int value_count = 0;
  Dims sizes;  ///< What the launch must pass as each dim.
  Dim tasks;
  Dim scratch_bytes;               ///< Of each thread on a CPU, and of the whole launch on a GPU.
  bool flushes_denormals = false;  ///< On a CPU, where they can be a hundred times slower.
  int threads = 1;                 ///< Of each block, on a GPU.
  int64_t shared_bytes = 0;        ///< Likewise.
  int resident_blocks = 1;  ///< How many should share a multiprocessor, unless they then spill.
  bool is_architecture_specific = false;  ///< Whether it has instructions that newer GPUs lack.
};

std::string to_text(const Type& type);
std::string to_text(const Kernel& kernel);

/// Throws InternalError unless every value is in scope where it is used, and the types agree.
void verify(const Kernel& kernel);

}  // namespace trivet::loop
