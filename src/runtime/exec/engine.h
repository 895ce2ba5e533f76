// What carries out the executors' orders: the CPU's threads, or a stream on a GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "runtime/exec/arena.h"
#include "runtime/exec/interpreter.h"

namespace trivet::runtime {

struct Plan;
struct Run;

/// The kernels' scratch memory: a piece for each of the CPU's threads, or one for a whole GPU.
struct Scratch {
  /// Lies unused before each piece. A core that reads up to a piece would otherwise prefetch its
  /// first lines, and so take them from their owner again and again.
  static constexpr int64_t gap = 4096;

  /// From one piece to the next, for pieces of `bytes`.
  static int64_t stride_for(int64_t bytes) {
    return bytes == 0 ? 0 : gap + round_up(bytes, cache_line);
  }
  std::byte* piece(int number) const {
    return stride == 0 ? memory : memory + (number * stride) + gap;
  }

  std::byte* memory = nullptr;
  int64_t stride = 0;
};

/// Serves one run at a time. It may work behind its caller, but keeps the order of the calls. All
/// addresses are in its own memory. An index that is out of range is an InputError, from the launch
/// or from the next call that waits.
class Engine {
 public:
  using Execute = std::function<std::vector<Tensor>(Run&)>;

  virtual ~Engine() = default;

  virtual const std::byte* weights() const = 0;
  virtual Allocator allocator() = 0;

  /// Binds the inputs, calls `execute`, waits, and puts the outputs where the caller wants them.
  /// The functions below are for `execute` alone.
  virtual std::vector<Tensor> perform(Run& run, const std::vector<Tensor>& inputs,
                                      const Execute& execute) = 0;

  virtual std::shared_ptr<std::byte> allocate_output(int64_t bytes) = 0;
  /// Lengthens a state's `memory`, which is null or came from here, by zeros.
  virtual void extend(std::shared_ptr<std::byte>& memory, int64_t from_bytes, int64_t bytes) = 0;
  virtual void copy(void* to, const void* from, int64_t bytes) = 0;

  /// Waits, and gives the host a look at up to eight bytes, until the next call.
  virtual const void* read(const void* from, int64_t bytes) = 0;

  /// Polls, then runs the step's kernel on the workspace's buffers.
  virtual void launch(Run& run, const Step& step, Scratch scratch) = 0;

  /// The same for all of a plan's steps.
  virtual void launch_all(Run& run, const std::shared_ptr<const Plan>& plan, Scratch scratch) = 0;
};

}  // namespace trivet::runtime
