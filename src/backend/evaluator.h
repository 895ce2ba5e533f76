// Fills a kernel template's holes: generates the loads and the epilogue from the definitions of a
// group's nodes, by substituting indices.
#pragma once

#include <map>

#include "backend/kernel_builder.h"

namespace trivet {

/// Computes values for one set of lanes, in the builder's current block, each at most once.
class Evaluator {
 public:
  /// None of `assumptions` is negative in any active lane. The guards that they decide are left
  /// out.
  Evaluator(KernelBuilder& builder, Lanes lanes, Dims assumptions = {})
      : b_(builder), lanes_(lanes), assumptions_(std::move(assumptions)) {}

  /// Says what `x` is at this point of the domain, because the kernel template has computed it.
  void provide(Value x, const loop::Value& value) { provided_[x->id] = value; }

  /// Element `index` of `x`. It may be a scalar, if it is the same in all lanes.
  loop::Value value(Value x, const Dims& index);

  /// What `value` made of `x` on its way to something else, or null.
  loop::Value computed(Value x) const;

  /// Computes and stores the group's result for the point `point` of its domain.
  void store_result(const Dims& point);
  /// The same for all its results, side results too, that run over `shape`.
  void store_results(const Dims& shape, const Dims& point);

  /// `position` as an index into an axis of `extent`, from the end if it is negative. If it is out
  /// of range, the kernel fails and blames `node`.
  Dim checked_index(const Node& node, const loop::Value& position, const Dim& extent);

 private:
  /// A node's definition, with values for its variables.
  struct Context {
    const Node& node;
    Bindings bindings;
    int lanes;  ///< 1 if the node's index is the same in all lanes.
  };

  loop::Value evaluate(const ExprNode& e, const Context& context);
  loop::Value guard(const ExprNode& e, const Context& context);
  loop::Value lookup(const ExprNode& e, const Context& context);
  loop::Value reduce(const ExprNode& e, const Context& context);
  loop::Value quantised(Value x, const Dims& index);
  bool has_whole_blocks(const Dims& index) const;
  loop::Value hadamard(Value x, const Dims& index);
  void check_divisor(const Node& node, const loop::Value& divisor);
  loop::Value active(const loop::Value& condition);
  bool is_known(const Dim& nonnegative) const;

  KernelBuilder& b_;
  Lanes lanes_;
  Dims assumptions_;
  std::map<size_t, loop::Value> provided_;
  std::map<size_t, std::map<Dims, loop::Value, DimOrder>> memo_;
};

}  // namespace trivet
