// The program: what the compiler hands to the executors.
//
// It works on two register files. Dim registers hold 64-bit integers; buffer registers hold
// addresses. The inputs' shapes set the first dim registers, and the instructions do the rest.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "trivet/tensor.hpp"

namespace trivet {

using DimRegister = uint32_t;
using BufferRegister = uint32_t;

/// Division and modulo round down, and give 0 for a divisor of 0. Overflow is an error.
enum class DimOp : uint8_t { Add, Mul, Div, Mod, Min, Max };

struct ComputeDim {
  DimOp op = DimOp::Add;
  DimRegister result = 0;
  DimRegister left = 0;
  DimRegister right = 0;
};

/// Refuses the inputs where `condition` is negative. Each "{}" in `rule` stands for one of
/// `values`.
struct CheckDim {
  DimRegister condition = 0;
  std::string source;
  std::string rule;
  std::vector<DimRegister> values;
};

/// Starts the life of a temporary, an output or a state's next value. The memory is aligned to a
/// cache line. A state that is updated in place keeps its bytes, and gains zeros.
struct Allocate {
  BufferRegister buffer = 0;
  DimRegister bytes = 0;
};

/// Ends the life of a temporary.
struct Release {
  BufferRegister buffer = 0;
};

/// Runs a kernel's tasks, if it has any.
struct Launch {
  uint32_t kernel = 0;
  std::vector<BufferRegister> buffers;
  std::vector<DimRegister> sizes;
  DimRegister tasks = 0;
  DimRegister scratch_bytes = 0;
  DimRegister flops = 0;
  DimRegister bytes = 0;             ///< Of the values read and written, each counted once.
  std::vector<std::string> sources;  ///< The source nodes whose work this is.
  std::vector<std::string> checks;   ///< The source node of each index check, in status order.
};

// The instructions below need the VM.

/// Sets a dim to an integer or a bool in a buffer, clamped to `max_symbol_value` in magnitude.
struct ReadDim {
  DimRegister result = 0;
  BufferRegister buffer = 0;
  DType dtype = DType::I64;
  int64_t position = 0;  ///< In elements.
  std::string source;
};

/// Goes on at the instruction `target`, unless `condition` is positive.
struct Branch {
  DimRegister condition = 0;
  uint32_t target = 0;
  std::string source;
};

struct Jump {
  uint32_t target = 0;
};

/// Starts the life of the temporary `buffer` as a second name for the memory of `from`, which is
/// free once all its names are released. No kernel writes to memory that is shared.
struct Share {
  BufferRegister buffer = 0;
  BufferRegister from = 0;
};

/// Lengthens the temporary `buffer` by a copy of the first `bytes` of `from`. It may move.
struct Append {
  BufferRegister buffer = 0;
  BufferRegister from = 0;
  DimRegister bytes = 0;
};

using Instruction = std::variant<ComputeDim, CheckDim, Allocate, Release, Launch, ReadDim, Branch,
                                 Jump, Share, Append>;

struct Buffer {
  enum class Kind : uint8_t { Input, Output, Weight, Temporary, State };
  Kind kind = Kind::Temporary;
  int64_t offset = 0;  ///< Of a weight, within the artifact's weights. They lie in launch order.
  int64_t bytes = 0;   ///< Of a weight, like the next two.
  DType dtype = DType::U8;
  std::vector<int64_t> shape{bytes};
};

/// An input or an output: a dense tensor with a buffer of its own.
struct Port {
  std::string name;
  DType dtype = DType::F32;
  std::vector<DimRegister> shape;  ///< An input's are symbols or constants.
  BufferRegister buffer = 0;
  int64_t index_limit =
      0;  ///< For an input that indexes tables, the shortest one's length; else 0.
};

/// How a run makes a state's next value.
enum class Update : uint8_t {
  Replace,    ///< In other memory.
  Append,     ///< In place, after what is there.
  Overwrite,  ///< In place. A run that fails may leave it half done.
};

/// A tensor that a stream keeps from one run to the next. One that is updated in place has a single
/// buffer, whose elements lie as the code wants them.
struct StateSlot {
  Update update = Update::Replace;
  Port now;  ///< As the run finds it. Its dims are symbols or constants.
  Port next;
  std::vector<DimRegister> first_shape;  ///< Constants, and symbols that the inputs set.
  std::optional<BufferRegister> first;   ///< The weight that it starts as, if not as zeros.
};

/// A dim register's value before the first instruction.
struct DimSlot {
  int64_t value = 0;
  /// Empty for a constant. A symbol's name, or a formula such as "2*seq" for a computed dim
  /// that an output's shape shows.
  std::string name;
};

struct Program {
  /// The first this many dim registers are symbols, set from the shapes of inputs and states.
  uint32_t symbol_count = 0;
  std::vector<DimSlot> sizes;
  std::vector<Buffer> buffers;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> kernels;  ///< Function names in the machine code.
  std::vector<Instruction> instructions;

  /// The source's names for the weights that were compiled in, so that feeding one is explained.
  std::vector<std::string> frozen_inputs;
  std::map<std::string, int64_t> operators;  ///< The source's operators, with their counts.
  std::vector<StateSlot> states;
};

/// The entry point that an artifact has, unless its front end names others.
inline constexpr std::string_view main_entry = "main";

/// No input may give a symbol a larger value: the compiler's proofs assume it.
inline constexpr int64_t max_symbol_value = int64_t{1} << 40;

/// The inputs that callers give: all but the key of random operators.
std::span<const Port> given_inputs(const Program& program);

/// Why the program's launches cannot be recorded ahead of a run. Empty if they can.
std::string why_vm_is_needed(const Program& program);

}  // namespace trivet
