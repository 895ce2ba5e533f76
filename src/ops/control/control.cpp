#include "ops/control/control.h"

#include <algorithm>

#include "ir/primitives/control.h"
#include "ir/reference/interpreter.h"
#include "ir/reference/known.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// Whether `x` is constants behind a few views, casts and small operations.
bool is_weight(Value x) {
  int budget = 64;
  for (Values open{x}; !open.empty();) {
    const Node& node = *open.back();
    open.pop_back();
    const bool cheap = node.is(prim::constant) || node.role == Role::View ||
                       node.is(prim::cast(node.definition->type.dtype)) ||
                       node.is(prim::dequantise) || node.is(prim::unpack_bits) ||
                       is_small_and_static(node);
    if (!cheap || --budget < 0) return false;
    open.insert(open.end(), node.operands.begin(), node.operands.end());
  }
  return true;
}

Value add_input(Graph& graph, const TensorType& type) {
  return graph.input(std::to_string(graph.inputs().size()), type);
}

std::shared_ptr<const Graph> finish(Graph& graph, const Values& outputs) {
  for (const Value value : outputs) {
    invariant(value->graph == &graph, "a region's result was not captured");
    graph.output(std::to_string(graph.outputs().size()), value);
  }
  return std::make_shared<Graph>(std::move(graph));
}

Values results_of(Value node) {
  Values results;
  for (int64_t i = 0; i < std::ssize(node->definition->results); ++i) {
    results.push_back(node.graph().add(prim::result, {node}, attr::Result{i}));
  }
  return results;
}

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Tells a loop's builder which dims it must leave open.
class LoopSizes {
 public:
  LoopSizes(Graph& graph, const Values& state) : graph_(graph), defined_{graph.new_dim()} {
    for (const Value value : state) state_.push_back(value.type());
  }

  Dim iteration() const { return defined_[0]; }
  const Dims& defined() const { return defined_; }
  const std::vector<TensorType>& state() const { return state_; }

  /// Opens each dim of the state that `next` changes. Returns whether there was one.
  bool generalise(const Values& next) {
    require(next.size() == state_.size(), "the body carries {} values, but is given {}",
            next.size(), state_.size());
    const size_t before = defined_.size();
    for (size_t i = 0; i < next.size(); ++i) {
      TensorType& type = state_[i];
      require(next[i].dtype() == type.dtype && next[i].rank() == std::ssize(type.shape),
              "a carried value goes in as {} and comes out as {}", type, next[i].type());
      for (int64_t axis = 0; axis < next[i].rank(); ++axis) {
        Dim& size = type.shape[axis];
        if (size != next[i].dim(axis) && std::ranges::count(defined_, size) == 0) size = open();
      }
    }
    return defined_.size() > before;
  }

  /// The shape of a row, in dims that have a meaning outside `body`.
  Dims outside(Dims shape, const Graph& body) {
    Dims inner = defined_;
    for (const Node& node : body.nodes()) {
      if (node.is_control()) inner = join(inner, node.defines());
    }
    for (Dim& size : shape) {
      const std::set<std::string> used = dim_names({size});
      const auto is_used = [&](const Dim& symbol) { return used.contains(symbol.atom()->name); };
      if (std::ranges::any_of(inner, is_used)) size = open();
    }
    return shape;
  }

 private:
  Dim open() { return defined_.emplace_back(graph_.new_dim()); }

  Graph& graph_;
  Dims defined_;
  std::vector<TensorType> state_;
};

}  // namespace

Value Region::capture(Value outer) {
  if (!outer || outer->graph == &graph_) return outer;
  if (const auto found = inner_.find(outer->id); found != inner_.end()) return found->second;
  Value inner;
  // Weights and shapes are made again inside, where they must be known to be packed or proved.
  if (is_weight(outer)) {
    Values operands;
    for (const Value operand : outer->operands) operands.push_back(capture(operand));
    inner = graph_.copy(*outer, operands);
    if (outer->is(prim::constant)) outer.graph().fix(*outer);
  } else if (const std::optional<Dims> known = known_dims(outer)) {
    inner = cast(sizes(graph_, *known, outer.shape()), outer.dtype());
  } else {
    inner = add_input(graph_, outer.type());
    captured_.push_back(outer);
  }
  return inner_[outer->id] = inner;
}

Values branch(Value condition, const BranchBody& then, const BranchBody& otherwise) {
  Graph& graph = condition.graph();
  const Dim test = read_size(cast(condition, DType::Bool));
  if (test.is_constant()) {
    Region in_place(graph);
    return (test != 0 ? then : otherwise)(in_place);
  }
  Values operands;
  Regions regions;
  for (const BranchBody* body : {&then, &otherwise}) {
    Graph inner = graph.region();
    Region region(inner);
    const Values results = (*body)(region);
    operands = joined(operands, region.captured());
    regions.push_back(finish(inner, results));
  }
  const std::vector<NamedValue>& first = regions[0]->outputs();
  const std::vector<NamedValue>& second = regions[1]->outputs();
  require(first.size() == second.size(), "one branch has {} results, and the other {}",
          first.size(), second.size());
  Dims shapes;
  Dims defined;
  for (size_t i = 0; i < first.size(); ++i) {
    const Value a = first[i].value;
    const Value b = second[i].value;
    require(a.dtype() == b.dtype() && a.rank() == b.rank(), "one branch gives {}, and the other {}",
            a.type(), b.type());
    for (int64_t axis = 0; axis < a.rank(); ++axis) {
      const bool same = a.dim(axis) == b.dim(axis);
      shapes.push_back(same ? a.dim(axis) : defined.emplace_back(graph.new_dim()));
    }
  }
  return results_of(
      graph.add(prim::branch, operands, attr::Branch{test, shapes, defined}, regions));
}

Values loop(Graph& graph, const Dim& count, const Values& state, const LoopBody& body) {
  LoopSizes sizes(graph, state);
  while (true) {
    Graph inner = graph.region();
    Region region(inner);
    Values carried;
    for (const TensorType& type : sizes.state()) carried.push_back(add_input(inner, type));
    const Iteration next = body(region, sizes.iteration(), carried);
    if (sizes.generalise(next.state)) continue;

    const Dim again = next.again ? read_size(cast(next.again, DType::Bool)) : 1;
    const Dim most = max(count, 0);
    // A bound that stands for "none" must not become a shape, whose bytes could overflow.
    const Dim length = again == 1 && most != max_dim ? most : sizes.iteration();
    Dims shapes;
    for (const TensorType& type : sizes.state()) shapes = join(shapes, type.shape);
    for (const Value row : next.rows) {
      shapes = join(join(shapes, {length}), sizes.outside(row.shape(), inner));
    }
    return results_of(graph.add(prim::loop, joined(state, region.captured()),
                                attr::Loop{std::ssize(state), most, again, shapes, sizes.defined()},
                                {finish(inner, joined(next.state, next.rows))}));
  }
}

Value row_of(Value x, int64_t axis, const Dim& position) {
  axis = checked_axis(axis, x.rank());
  if (x.dim(axis) != 0) return squeeze(narrow(x, axis, position, 1), {axis});
  const Dims shape = join(part(x.shape(), 0, axis), part(x.shape(), axis + 1));
  return broadcast_to(scalar_like(x, 0), shape);  // Only its type matters.
}

}  // namespace trivet::ops
