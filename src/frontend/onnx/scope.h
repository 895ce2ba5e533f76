// The names of one ONNX graph or function, and the conversion of its nodes.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "frontend/onnx/item.h"
#include "frontend/onnx/tensors.h"
#include "ops/control/control.h"

namespace trivet::onnx {

/// What all the scopes of a model share.
struct ModelState {
  const ModelProto& proto;
  TensorReader tensors;
  size_t converted = 0;  ///< Nodes so far. Functions and unrolled loops can multiply them.
};

class Scope {
 public:
  /// The main graph's.
  Scope(ModelState& model, Graph& graph, int64_t opset)
      : model_(model), graph_(graph), opset_(opset) {}
  /// For a region that lies directly in `outer`'s graph, or is that graph. `iteration` has
  /// the iteration's number, if the region is a loop's body.
  Scope(Scope& outer, ops::Region& region, const Dims& iteration);

  Graph& graph() const { return graph_; }
  int64_t opset() const { return opset_; }
  /// Numbers that differ from one subgraph to another, and from one iteration to the next.
  const Dims& place() const { return place_; }
  /// Of the node that is being converted. No other has it.
  size_t node_number() const { return model_.converted; }
  bool in_loop() const { return in_loop_; }
  TensorReader& tensors() const { return model_.tensors; }

  void define(std::string_view name, Item item);
  bool defines(const std::string& name) const { return names_.contains(name); }
  /// Captures what is defined further out.
  Item find(std::string_view name);
  /// `ops::random_key`, captured likewise.
  Value random_key();

  /// Defines the node's outputs. A ModelError names the node, and may be an UnboundError.
  void convert(const NodeProto& node);

  /// Converts a node's subgraph in `region`, whose values `arguments` are.
  Items run(const GraphProto& body, const Items& arguments, ops::Region& region,
            const Dims& iteration = {});

 private:
  /// What a value or a size depends on, that the user could bind.
  struct Causes {
    std::set<std::string> inputs;
    std::set<std::string> sizes;
  };

  Scope(Scope& outer, Graph& graph, int64_t opset, std::string prefix);

  Items build(const NodeProto& node, const Items& inputs, const Source& source);
  Items call(const FunctionProto& function, const NodeProto& node, const Items& inputs,
             const Source& source);
  void trace(Values open, std::set<std::string> sizes, Causes& causes) const;

  ModelState& model_;
  Graph& graph_;
  int64_t opset_;
  Scope* outer_ = nullptr;
  ops::Region* region_ = nullptr;  ///< Null where outer names cannot be seen, as in a function.
  int depth_ = 0;
  Dims place_;
  bool in_loop_ = false;
  std::string prefix_;  ///< Of the nodes' names: in a function, the name of the call.
  std::unordered_map<std::string, Item> names_;
};

/// A node need not have a name, but its outputs do.
std::string name_of(const NodeProto& node);

/// Does `work`, and puts `place` before the message of a ModelError that it throws.
void at(const std::string& place, const std::function<void()>& work);

}  // namespace trivet::onnx
