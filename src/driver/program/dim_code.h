#pragma once

#include <map>

#include "format/program.h"
#include "ir/graph/graph.h"

namespace trivet {

/// Turns Dims into a program's dim registers, each computed once.
class DimCode {
 public:
  /// Gives the first registers to the symbols in the shapes of the graph's inputs, with those
  /// that only states have last.
  DimCode(Program& program, const Graph& graph);

  /// Appends the instructions that compute `d`, if it is new.
  DimRegister operator()(const Dim& d);
  std::vector<DimRegister> operator()(const Dims& dims);
  DimRegister compute(DimOp op, DimRegister left, DimRegister right);
  void enforce(const DimCheck& check);

  // For control flow, whose registers are written more than once.

  /// A register that nothing has written yet.
  DimRegister fresh() { return slot({}); }
  void copy(DimRegister to, DimRegister from);
  /// Says where the dim `symbol` is from now on.
  void define(const Dim& symbol, DimRegister where);
  /// What `emit` computes is forgotten after it, since those instructions may not have run.
  void in_region(const std::function<void()>& emit);

 private:
  DimRegister slot(DimSlot initial);
  DimRegister lower(const Dim& d);

  Program& program_;
  std::map<Dim, DimRegister, DimOrder> known_;
};

}  // namespace trivet
