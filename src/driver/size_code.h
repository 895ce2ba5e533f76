#pragma once

#include <map>

#include "graph/graph.h"
#include "runtime/program.h"

namespace trivet {

/// Turns Dims into a program's size registers, each computed once.
class SizeCode {
 public:
  /// Gives the first registers to the symbols in the shapes of the graph's inputs.
  SizeCode(Program& program, const Graph& graph);

  /// Appends the instructions that compute `d`, if it is new.
  SizeRegister operator()(const Dim& d);
  std::vector<SizeRegister> operator()(const Dims& dims);

 private:
  SizeRegister slot(SizeSlot initial);
  SizeRegister compute(SizeOp op, SizeRegister left, SizeRegister right);
  SizeRegister lower(const Dim& d);

  Program& program_;
  std::map<Dim, SizeRegister, DimOrder> known_;
};

}  // namespace trivet
