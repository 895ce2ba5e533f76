// One walk from the outputs finds the part of each value that its users read, and a rewrite then
// computes only that part. Which axes a node can be cut along is read off its definition.
#include "passes/optimize/push_down_slices.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/graph/rewrite.h"
#include "ir/primitives/block_weights.h"
#include "ir/primitives/builder.h"
#include "passes/analysis/fixed_nodes.h"
#include "passes/analysis/patterns.h"

namespace trivet {
namespace {

/// Keeps the start of a slice of a slice of a slice from growing with the graph.
constexpr int64_t max_start_weight = 24;

/// Evenly spaced positions along an axis.
struct Span {
  Dim start;
  Dim step;
  Dim count;

  static Span whole(const Dim& size) { return {0, 1, size}; }
  /// The positions that `inner` picks from these.
  Span then(const Span& inner) const {
    return {start + inner.start * step, step * inner.step, inner.count};
  }
  bool leaves(const Dim& size) const {
    return proves_le(min(start, size - 1 - start - (count - 1) * step), -1);
  }
  bool operator==(const Span&) const = default;
};

/// A span for each axis.
using Part = std::vector<Span>;

Part whole(const Dims& shape) {
  Part spans;
  for (const Dim& size : shape) spans.push_back(Span::whole(size));
  return spans;
}

Dims each(const Part& spans, Dim Span::* field) {
  Dims dims;
  for (const Span& span : spans) dims.push_back(span.*field);
  return dims;
}

/// What a slice takes along an axis.
Span span_of(const Node& slice, size_t axis) {
  return {slice.as<attr::Slice>().starts[axis], slice.as<attr::Slice>().steps[axis],
          Value(&slice).dim(axis)};
}

/// An axis of one of a node's operands.
struct OperandAxis {
  size_t operand;
  size_t axis;

  auto operator<=>(const OperandAxis&) const = default;
};

/// The operands' axes that run in step with `axis` of the result, if the definition has no other
/// use for that index. Cutting them all alike then cuts the result so.
std::optional<std::set<OperandAxis>> axes_in_step(const Node& node, size_t axis) {
  const Dim& variable = node.definition->index[axis];
  std::set<OperandAxis> in_step;
  std::set<OperandAxis> others;
  std::set<size_t> loaded;
  bool plain = !variable.is_constant();
  expr::walk(node.definition->body, [&](const ExprNode& e) {
    const bool loads = e.kind == ExprNode::Kind::Load;
    const auto operand = static_cast<size_t>(e.operand);
    if (loads) loaded.insert(operand);
    for (size_t i = 0; i < e.dims.size(); ++i) {
      if (loads && e.dims[i] == variable &&
          node.operands[operand].dim(i) == Value(&node).dim(axis)) {
        in_step.insert({operand, i});
      } else {
        plain &= !depends_on(e.dims[i], variable);
        if (loads) others.insert({operand, i});
      }
    }
  });
  plain &= std::ranges::none_of(in_step, [&](const OperandAxis& a) { return others.contains(a); });
  // An operand that is never loaded must still fit the others, and nothing shows how.
  plain &= loaded.size() == node.operands.size();
  // Only a broadcast is told of an axis that no operand has.
  plain &= !in_step.empty() || node.is(prim::broadcast);
  return plain ? std::optional(in_step) : std::nullopt;
}

/// Whether `node` can give `span` of its columns and still have constant weights.
bool can_cut_columns(const Node& node, const Span& span) {
  if (!node.is(prim::matmul)) return !node.is(prim::conv);
  if (BlockWeights::of(node.operands[1])) return false;  // They are packed already.
  return constants({span.start, span.step, span.count}).has_value();
}

/// The part of a node to compute, and the part of each operand that it is made from.
struct Cut {
  Part result;
  std::vector<Part> operands;
  Dims strides;  ///< Of a window.
};

class CutFinder {
 public:
  explicit CutFinder(const Graph& graph)
      : graph_(graph), fixed_(fixed_nodes(graph)), demands_(graph.nodes().size()) {
    for (const DimCheck& check : graph.checks()) conditions_.insert(check.rule.condition);
    for (const Node& node : graph.nodes()) {
      if (!node.is_control()) continue;
      for (const std::string& name : dim_names(node.defines())) definers_[name] = node.id;
    }
  }

  /// By id, for the slices and for the nodes of which less than all is needed.
  std::map<size_t, Cut> find() {
    for (const auto& [name, value] : graph_.outputs()) demand(value, whole(value.shape()));
    std::map<size_t, Cut> cuts;
    for (const Node& node : std::views::reverse(graph_.nodes())) {
      Cut cut = node.is(prim::slice) ? cut_slice(node) : cut_node(node);
      const bool strides_otherwise = has_window(node) && cut_window(node, cut);
      for (size_t i = 0; i < node.operands.size(); ++i) demand(node.operands[i], cut.operands[i]);
      if (node.is(prim::slice) || strides_otherwise || cut.result != whole(Value(&node).shape()))
        cuts[node.id] = std::move(cut);
    }
    return cuts;
  }

 private:
  /// Along an axis where its users differ, all of `x` is needed.
  void demand(Value x, const Part& spans) {
    Part& known = demands_[x->id];
    if (known.empty()) known = spans;
    for (size_t axis = 0; axis < spans.size(); ++axis) {
      if (known[axis] != spans[axis]) known[axis] = Span::whole(x.dim(axis));
    }
  }

  /// The span of an axis that `node`'s users read, if it pays to compute no more than that.
  std::optional<Span> wanted(const Node& node, size_t axis) const {
    // A weight is sliced as it is folded.
    if (node.role == Role::Leaf || (fixed_[node.id] && !node.is(prim::broadcast)))
      return std::nullopt;
    const Span& span = demands_[node.id].at(axis);
    const Dim& size = Value(&node).dim(axis);
    if (span.count == size || !proves_le(1, span.step) || weight(span.start) > max_start_weight)
      return std::nullopt;
    // This is how `conform` gives a size another name.
    if (conditions_.contains(equality(size, span.count))) return std::nullopt;
    return is_known_at(node, span) ? std::optional(span) : std::nullopt;
  }

  /// A size that is read from data has no value before the node that reads it.
  bool is_known_at(const Node& node, const Span& span) const {
    return std::ranges::none_of(dim_names({span.start, span.step, span.count}),
                                [&](const std::string& name) {
                                  return definers_.contains(name) && definers_.at(name) > node.id;
                                });
  }

  Cut cut_slice(const Node& node) const {
    Cut cut{whole(Value(&node).shape()), {Part()}};
    for (size_t axis = 0; axis < cut.result.size(); ++axis) {
      const Span own = span_of(node, axis);
      const std::optional<Span> span = wanted(node, axis);
      // What fails only when it runs must not become an error now.
      if (span && !own.then(*span).leaves(node.operands[0].dim(axis))) cut.result[axis] = *span;
      cut.operands[0].push_back(own.then(cut.result[axis]));
    }
    return cut;
  }

  Cut cut_node(const Node& node) const {
    Cut cut{whole(Value(&node).shape())};
    for (const Value operand : node.operands) cut.operands.push_back(whole(operand.shape()));
    for (size_t axis = 0; axis < cut.result.size(); ++axis) {
      const std::optional<Span> span = wanted(node, axis);
      if (!span || (axis + 1 == cut.result.size() && !can_cut_columns(node, *span))) continue;
      const auto in_step = axes_in_step(node, axis);
      if (!in_step) continue;
      cut.result[axis] = *span;
      for (const OperandAxis& at : *in_step) cut.operands[at.operand][at.axis] = *span;
    }
    return cut;
  }

  /// A window of one tap passes its stride on as a slice of its input, and any other takes the step
  /// of its users as a longer stride. Returns whether a stride has changed.
  bool cut_window(const Node& node, Cut& cut) const {
    cut.strides = Window::of(node).strides;
    Window window = Window::of(node);
    const Dims space = part(node.operands[0].shape(), 1, -1);
    for (size_t i = 0; i < space.size(); ++i) {
      const Dim stride = window.strides[i];
      const Span span = wanted(node, i + 1).value_or(cut.result[i + 1]);
      if (window.size[i] == 1 && window.before[i] == 0 && window.after[i] == 0) {
        cut.result[i + 1] = span;
        cut.operands[0][i + 1] = Span{0, stride}.then(span);
        window.strides[i] = 1;
      } else if (span.start == 0 && span.step.is_constant()) {
        window.strides[i] = stride * span.step;
        if (window.result_shape(space)[i] == span.count) {
          cut.result[i + 1] = span;
        } else {
          window.strides[i] = stride;
        }
      }
    }
    cut.strides = window.strides;
    return cut.strides != Window::of(node).strides;
  }

  const Graph& graph_;
  std::vector<bool> fixed_;
  std::set<Dim, DimOrder> conditions_;
  std::map<std::string, size_t> definers_;  ///< The id of the node that gives each size its value.
  std::vector<Part> demands_;
};

class Cutter {
 public:
  explicit Cutter(const Graph& graph) : cuts_(CutFinder(graph).find()) {}

  /// A node that is cut is also copied whole, which leaves that copy dead.
  Value operator()(Graph& out, const Node& node, Values operands) {
    const auto found = cuts_.find(node.id);
    if (found == cuts_.end()) return {};
    const Cut& cut = found->second;
    for (size_t i = 0; i < operands.size(); ++i)
      operands[i] = take(*node.operands[i], operands[i], cut.operands[i]);
    const Value made = rebuild(out, node, operands, cut);
    if (cut.result == whole(Value(&node).shape())) return made;
    parts_[node.id] = made;
    return {};
  }

 private:
  static Value rebuild(Graph& out, const Node& node, const Values& operands, const Cut& cut) {
    const Dims shape = each(cut.result, &Span::count);
    if (node.is(prim::slice)) return operands[0];
    if (node.is(prim::reshape)) return ops::reshape(operands[0], shape);
    if (node.is(prim::broadcast)) return ops::broadcast_to(operands[0], shape);
    if (!has_window(node)) return out.copy(node, operands);
    Window window = Window::of(node);
    window.strides = cut.strides;
    return out.add(*node.primitive, operands, window.in(node));
  }

  /// `spans` of the old `node`, whose whole copy is `x`.
  Value take(const Node& node, Value x, Part spans) const {
    if (const auto found = parts_.find(node.id); found != parts_.end()) {
      x = found->second;
      for (size_t axis = 0; axis < spans.size(); ++axis) {
        if (spans[axis] == cuts_.at(node.id).result[axis]) spans[axis] = Span::whole(x.dim(axis));
      }
    }
    return ops::slice(x, each(spans, &Span::start), each(spans, &Span::step),
                      each(spans, &Span::count));
  }

  std::map<size_t, Cut> cuts_;
  std::map<size_t, Value> parts_;  ///< What is computed of each old node that is cut.
};

}  // namespace

Graph push_down_slices(const Graph& graph) { return rewrite(graph, Cutter(graph)); }

}  // namespace trivet
