// The graph IR: pure SSA, typed as it is built, with its nodes in an order that can be run.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ir/graph/constant.h"
#include "ir/graph/primitive.h"

namespace trivet {

struct Node;

inline constexpr size_t max_nodes = 1'000'000;

/// The node of the user's model that a node stems from.
struct Source {
  std::string name;
  std::string op;

  bool operator==(const Source&) const = default;
};

/// Such as `node "fc2" (Gemm)`.
std::string to_text(const Source& source);

/// A node's result. It is a plain pointer, valid for as long as the node's graph.
class Value {
 public:
  Value() = default;
  explicit Value(const Node* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Node* operator->() const { return node_; }
  const Node& operator*() const { return *node_; }
  bool operator==(const Value&) const = default;

  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Dims& shape() const { return type().shape; }
  int64_t rank() const { return std::ssize(shape()); }
  /// A negative axis counts from the end.
  const Dim& dim(int64_t axis) const { return shape().at(axis < 0 ? axis + rank() : axis); }
  Graph& graph() const;

 private:
  const Node* node_ = nullptr;
};

using Values = std::vector<Value>;

namespace attr {
struct Result {
  int64_t index = 0;
  Fields fields() { return {{"index", &index}}; }
};
}  // namespace attr

namespace prim {
extern const Primitive input;
extern const Primitive constant;
/// One of the results of a branch or a loop.
extern const Primitive result;
}  // namespace prim

struct Node {
  Graph* graph;
  size_t id;  ///< Its position in the graph.
  const Primitive* primitive;
  Values operands;
  Attributes attributes;
  std::shared_ptr<const Definition> definition;
  Role role;
  Source source;
  Constant constant;  ///< Of a constant.
  Regions regions;

  bool is(const Primitive& p) const { return primitive == &p; }
  /// The attributes, as the struct of this node's primitive.
  template <class T>
  const T& as() const {
    return attributes.as<T>();
  }
  /// Whether the program carries this node out itself. Nothing refers to the node for the dims that
  /// it `defines`, so it is never dead, and it keeps its place before all nodes that use them.
  bool is_control() const { return definition->defines.has_value(); }
  const Dims& defines() const { return *definition->defines; }
};

inline const TensorType& Value::type() const { return node_->definition->type; }
inline Graph& Value::graph() const { return *node_->graph; }

struct NamedValue {
  std::string name;
  Value value;
};

/// A rule on dims that could not be proved, and so is checked when the model runs.
struct DimCheck {
  DimRule rule;
  Source source;
};

/// An input that a stream feeds from an output of the run before.
struct StatePair {
  std::string input;
  std::string output;
  std::optional<Constant> first;  ///< Without it, the state starts as zeros.
  Dims first_shape;               ///< The pipeline works it out. See states.h.
};

/// What a front end knows of its model besides the nodes. Passes carry it along.
struct Origin {
  std::map<std::string, int64_t> operators;  ///< The source's operators, with their counts.
  std::vector<std::string> frozen_inputs;    ///< The weights that were not kept as inputs.
  std::vector<StatePair> states;
  std::map<std::string, int64_t> first_sizes;  ///< Of dims that only states have.
  /// The inputs and outputs of each entry point but the main one, which has the rest. See
  /// entries.h.
  std::map<std::string, std::vector<std::string>> entries;
  std::shared_ptr<const std::map<std::string, std::string>> metadata;  ///< For the artifact.
  bool encodes_texts = false;  ///< Whether an `Embedder` or a `Reranker` can run it.
};

/// Everything that adds to a graph throws ModelError if the result would be ill-formed.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&& other) noexcept { *this = std::move(other); }
  Graph& operator=(Graph&& other) noexcept;

  Value input(std::string name, TensorType type);
  Value constant(Constant value);
  /// A constant that the user knows by name, and may replace. Passes see a plain constant.
  Value weight(std::string name, Constant value);
  /// Notes that a constant's elements have shaped the graph, so that no others can replace them.
  void fix(const Node& constant) { fixed_.insert(constant.id); }
  bool is_fixed(Value constant) const { return fixed_.contains(constant->id); }
  Value add(const Primitive& primitive, Values operands, Attributes attributes = {},
            Regions regions = {});
  /// Adds the like of `node`, which may be another graph's, with new operands. Not for inputs.
  Value copy(const Node& node, Values operands);
  void output(std::string name, Value value);
  void replace_output(size_t position, Value value) { outputs_.at(position).value = value; }
  /// The input or the output of that name, or null.
  Value find_input(const std::string& name) const;
  Value find_output(const std::string& name) const;
  void remove_outputs();

  /// An empty graph for a region of this one.
  Graph region() const;
  /// A dim whose name no other has, in this graph or in those around and inside it.
  Dim new_dim();

  /// Does nothing if the rule is proved, and throws if it is disproved.
  void check(DimRule rule);
  void check_equal(const Dim& a, const Dim& b, std::string rule, Dims values);
  /// For dims that a user wrote: a formula has some value even where it divides by 0.
  void check_divisors(const Dims& sizes);

  /// Nodes and checks that are added from now on stem from `source`.
  void set_source(Source source) { source_ = std::move(source); }
  const Source& source() const { return source_; }

  const std::deque<Node>& nodes() const { return nodes_; }
  const std::vector<NamedValue>& inputs() const { return inputs_; }
  const std::vector<NamedValue>& weights() const { return weights_; }
  const std::vector<NamedValue>& outputs() const { return outputs_; }
  const std::vector<DimCheck>& checks() const { return checks_; }

  Origin origin;

 private:
  /// What a graph has in common with those around and inside it.
  struct Family {
    std::set<std::string> dim_names;
    size_t nodes = 0;
  };

  Value append(Node node);

  std::deque<Node> nodes_;
  std::vector<NamedValue> inputs_;
  std::vector<NamedValue> weights_;
  std::set<size_t> fixed_;
  std::vector<NamedValue> outputs_;
  std::vector<DimCheck> checks_;
  Source source_;
  // These three find a repeat without a search through the lists above.
  std::set<std::string> input_names_;
  std::set<std::string> output_names_;
  std::set<Dim, DimOrder> conditions_;
  std::shared_ptr<Family> family_ = std::make_shared<Family>();
  int depth_ = 0;
};

/// What a primitive's definition sees of these operands: a branch or a loop shows its results.
std::vector<TensorType> operand_types(const Values& operands);

/// The names of the dims that `dims` depend on, behind abbreviations too.
std::set<std::string> dim_names(const Dims& dims);

/// How many times each node is an operand or an output, by id.
std::vector<int> count_uses(const Graph& graph);

/// For verifiers. Unless `holds`, throws an InternalError that names the node and the `fault`.
void verify_that(bool holds, const Node& node, std::string_view fault);

/// The rule's text, with its values filled in.
std::string to_text(const DimRule& rule);

}  // namespace trivet
