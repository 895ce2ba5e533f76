// What a program's instructions mean. Both executors go through this.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "format/program.h"

namespace trivet::runtime {

/// Asking for more is std::bad_alloc. It keeps arithmetic on offsets far from overflow.
inline constexpr int64_t max_allocation = int64_t{1} << 47;

/// A launch whose sizes are known. It has at least one task.
struct Step {
  const Launch* launch = nullptr;
  size_t position = 0;  ///< Among the instructions.
  std::vector<int64_t> sizes;
  int64_t tasks = 0;
  int64_t scratch_bytes = 0;
  int64_t flops = 0;
  int64_t bytes = 0;
};

/// Takes the instructions that touch memory. The VM carries them out, and the graph executor
/// writes them down.
class Machine {
 public:
  virtual ~Machine() = default;
  virtual void allocate(BufferRegister buffer, int64_t bytes) = 0;
  virtual void release(BufferRegister buffer) = 0;
  virtual void launch(const Step& step) = 0;

  // Only a machine that runs its launches at once can do these. By default they refuse the program.

  /// Where the host can read one element of a buffer.
  virtual const void* element(BufferRegister buffer, int64_t position, int64_t bytes);
  virtual void share(BufferRegister buffer, BufferRegister from);
  virtual void append(BufferRegister buffer, BufferRegister from, int64_t bytes);
  /// Is called at each jump, so that even a loop without launches can be cancelled.
  virtual void poll();
};

/// Runs a verified program on `machine`, and returns the size registers as it leaves them. Throws
/// InputError for symbol values that the program refuses.
std::vector<int64_t> interpret(const Program& program, std::span<const int64_t> symbols,
                               Machine& machine);

}  // namespace trivet::runtime
