// The tensors that a stream keeps from one run to the next.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "format/program.h"

namespace trivet::runtime {

struct Run;

/// A run calls `bind`, `reserve` for each state, and `finish`. Nothing counts before `commit`.
class State {
 public:
  explicit State(const Program& program) : program_(program), slots_(program.states.size()) {}

  /// Sets the symbols and the buffer registers of the states. The inputs have set theirs.
  void bind(Run& run);
  /// Where the run is to leave the next value that has this buffer.
  std::byte* reserve(Run& run, BufferRegister buffer, int64_t bytes);
  /// Takes the dim registers as the run has left them.
  void finish(std::span<const int64_t> sizes);
  void commit();

  void reset();
  /// For timing. It is a reset, but a cache keeps its memory and whatever is in it, since the first
  /// touch of new pages would pass for the work of the kernels that write there.
  void rewind();
  /// A run that fails after it began to overwrite the state spoils it. This is for an owner who
  /// knows that what such a run wrote is never read.
  void mend() { is_spoilt_ = false; }
  /// From now on, this symbol has the `value`. It is the length of states that lie in pages. They
  /// grow by no more than that asks for, and a lower value leaves their memory as it is.
  void lengthen(DimRegister symbol, int64_t value) { lengthened_ = {symbol, value}; }
  /// Says that this share of each of those is full. It is read sooner from huge pages, which would
  /// waste memory on the rest. Only for the host's memory.
  void settle(double share);

 private:
  struct Memory {
    std::byte* at_least(Run& run, int64_t wanted);

    std::shared_ptr<std::byte> start;
    int64_t bytes = 0;
  };

  struct Slot {
    std::vector<int64_t> shape;
    std::vector<int64_t> next_shape;
    Memory now;
    Memory next;  ///< Of one that is replaced.
    bool keeps_memory = false;
  };

  void start(Run& run, const StateSlot& form, Slot& slot) const;
  void bind_shape(const StateSlot& form, const Slot& slot, std::span<int64_t> symbols) const;

  const Program& program_;
  std::vector<Slot> slots_;
  bool is_fresh_ = true;
  bool is_spoilt_ = false;
  std::optional<std::pair<DimRegister, int64_t>> lengthened_;
};

/// The value of a dim register that is a symbol or a constant.
inline int64_t size_at_start(const Program& program, std::span<const int64_t> symbols,
                             DimRegister size) {
  return size < symbols.size() ? symbols[size] : program.sizes[size].value;
}

/// Whether a state may have another shape after a run than before.
bool has_growing_state(const Program& program);

}  // namespace trivet::runtime
