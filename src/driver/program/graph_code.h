// Writes the instructions that run one graph. Regions lie inline, between jumps.
#pragma once

#include <set>
#include <vector>

#include "driver/program/assemble.h"
#include "driver/program/dim_code.h"

namespace trivet {

class GraphCode {
 public:
  /// What all the graphs of a program write to.
  struct Shared {
    Program& program;
    WeightLayout& weights;
    DimCode& size;
    const std::vector<GroupKernel>& kernels;
  };

  /// Adds the schedule's buffers to the program, as weights and temporaries.
  GraphCode(Shared shared, const Graph& graph, const Schedule& schedule);

  BufferRegister buffer_of(Value x) const;

  /// Expects the inputs' buffers to be alive, and leaves only the outputs' so.
  void emit();

 private:
  using Buffers = std::vector<BufferRegister>;

  // graph_code.cpp
  void emit_launch(size_t number);
  Launch launch_of(size_t number, int64_t in_prelude);
  /// Returns the buffer that it fills.
  BufferRegister emit_prelude(size_t number, const Prelude& prelude);
  void release(BufferRegister buffer);
  Buffers new_buffers(size_t count);
  /// Returns its position.
  uint32_t add(Instruction instruction);

  // control_code.cpp
  void emit_control(const Node& node);
  void emit_read(const Node& node);
  Buffers emit_branch(const Node& node);
  Buffers emit_loop(const Node& node);
  void emit_iteration(const Node& node, const Buffers& results, DimRegister again);
  /// Runs a region, then `finish` on its outputs' buffers, and releases those.
  void emit_region(const Node& node, size_t number, const Buffers& arguments,
                   const std::function<void(const Buffers&)>& finish);
  /// Sets the dims that `node` defines in `shapes` to those in the same places of `actual`.
  void take_dims(const Node& node, const Dims& shapes, const Dims& actual);
  /// Makes the jump or branch at `position` lead to the next instruction.
  void land(uint32_t position);

  Shared shared_;
  Program& program_;
  DimCode& size_;
  const Graph& graph_;
  const Schedule& schedule_;
  BufferRegister first_buffer_;
  std::set<BufferRegister> allocated_;  ///< The parts of a concat in place write to one buffer.
};

Dim bytes_of(Value x);

}  // namespace trivet
