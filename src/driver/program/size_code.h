#pragma once

#include <map>

#include "format/program.h"
#include "ir/graph/graph.h"

namespace trivet {

/// Turns Dims into a program's size registers, each computed once.
class SizeCode {
 public:
  /// Gives the first registers to the symbols in the shapes of the graph's inputs.
  SizeCode(Program& program, const Graph& graph);

  /// Appends the instructions that compute `d`, if it is new.
  SizeRegister operator()(const Dim& d);
  std::vector<SizeRegister> operator()(const Dims& dims);
  SizeRegister compute(SizeOp op, SizeRegister left, SizeRegister right);
  void enforce(const SizeCheck& check);

  // For control flow, whose registers are written more than once.

  /// A register that nothing has written yet.
  SizeRegister fresh() { return slot({}); }
  void copy(SizeRegister to, SizeRegister from);
  /// Says where the size `symbol` is from now on.
  void define(const Dim& symbol, SizeRegister where);
  /// What `emit` computes is forgotten after it, since those instructions may not have run.
  void in_region(const std::function<void()>& emit);

 private:
  SizeRegister slot(SizeSlot initial);
  SizeRegister lower(const Dim& d);

  Program& program_;
  std::map<Dim, SizeRegister, DimOrder> known_;
};

}  // namespace trivet
