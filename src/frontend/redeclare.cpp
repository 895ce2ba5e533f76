#include "frontend/redeclare.h"

#include <algorithm>

#include "frontend/declarations.h"

namespace trivet {
namespace {

/// Puts dims in the place of named ones, behind abbreviations too.
class Resizer {
 public:
  /// Whether `size`, which is a number or a name, can be `wanted`. If so, it is from now on.
  bool set(const Dim& size, const Dim& wanted) {
    if (size.is_constant()) return size == wanted;
    return sizes_.emplace(size.atom()->name, wanted).first->second == wanted;
  }

  Dim operator()(const Dim& d) {
    Dim total = d.offset();
    for (const Term& term : d.terms()) {
      Dim product = term.scale;
      for (const auto& atom : term.factors) product = product * resized(atom);
      total = total + product;
    }
    return total;
  }

  Dims operator()(Dims dims) {
    for (Dim& d : dims) d = (*this)(d);
    return dims;
  }

 private:
  Dim resized(const std::shared_ptr<const Atom>& atom) {
    if (const auto found = sizes_.find(atom->name); found != sizes_.end()) return found->second;
    if (atom->is_abbreviation()) return sizes_[atom->name] = (*this)(atom->left);
    if (atom->is_leaf()) return Dim(atom);
    const Dim left = (*this)(atom->left);
    const Dim right = (*this)(atom->right);
    switch (atom->kind) {
      case Atom::Kind::Div: return left / right;
      case Atom::Kind::Mod: return left % right;
      case Atom::Kind::Min: return min(left, right);
      default: return max(left, right);
    }
  }

  std::map<std::string, Dim> sizes_;
};

/// What becomes of dims and of constants on their way into the copy.
struct Changes {
  Resizer resize;
  Elements elements;

  Constant constant(const Constant& old) const {
    if (elements == Elements::Shared) return old;
    const Tensor own(old.dtype(), old.shape());
    old.write(static_cast<std::byte*>(own.data()));
    return Constant(own);
  }
};

void copy_body(const Graph& graph, Graph& out, Values values, Changes& changes);

Value copy_node(const Node& node, Graph& out, const Values& values, Changes& changes) {
  if (node.is(prim::constant)) return out.constant(changes.constant(node.constant));
  Resizer& resize = changes.resize;
  Values operands;
  for (const Value operand : node.operands) operands.push_back(values[operand->id]);
  std::vector<WrittenAttribute> attributes = node.attributes.written();
  for (auto& [name, dims] : attributes) dims = resize(dims);
  Regions regions;
  for (const auto& region : node.regions) {
    Graph inner = out.region();
    Values inputs(region->nodes().size());
    for (const auto& [name, value] : region->inputs())
      inputs[value->id] = inner.input(name, {value.dtype(), resize(value.shape())});
    copy_body(*region, inner, std::move(inputs), changes);
    regions.push_back(std::make_shared<Graph>(std::move(inner)));
  }
  return out.add(*node.primitive, operands, node.attributes.with(attributes, node.primitive->name),
                 regions);
}

/// `values` has, by id, the nodes that are in `out` already.
void copy_body(const Graph& graph, Graph& out, Values values, Changes& changes) {
  try {
    for (const auto& [rule, source] : graph.checks()) {
      out.set_source(source);
      out.check({changes.resize(rule.condition), rule.rule, changes.resize(rule.values)});
    }
    for (const Node& node : graph.nodes()) {
      out.set_source(node.source);
      if (!values[node.id]) values[node.id] = copy_node(node, out, values, changes);
      if (node.is(prim::constant) && graph.is_fixed(Value(&node))) out.fix(*values[node.id]);
    }
  } catch (const ModelError& error) {
    fail("{}: {}", out.source(), error.what());
  }
  for (const auto& [name, value] : graph.outputs()) out.output(name, values[value->id]);
}

DeclaredInput declared(const NamedValue& input) {
  std::vector<Size> shape;
  for (const Dim& size : input.value.shape())
    shape.push_back(size.is_constant() ? Size(size.value()) : Size(size.atom()->name));
  return {input.name, input.value.dtype(), shape};
}

void learn_sizes(const NamedValue& input, Value now, Resizer& resize) {
  for (int64_t axis = 0; axis < now.rank(); ++axis) {
    require<InputError>(
        resize.set(input.value.dim(axis), now.dim(axis)),
        "input {} cannot have the shape {}, since the graph was built or imported for {}",
        quote(input.name), now.shape(), resize(input.value.shape()));
  }
}

}  // namespace

Graph redeclare(const Graph& graph, const CompileOptions& options, Elements elements) {
  Graph out;
  out.origin = graph.origin;
  out.origin.frozen_inputs.clear();
  std::vector<DeclaredInput> inputs;
  for (const NamedValue& input : graph.inputs()) inputs.push_back(declared(input));
  Declarations declarations(out, options, inputs);
  Values values(graph.nodes().size());
  Changes changes{.elements = elements};
  for (const NamedValue& input : graph.inputs()) {
    values[input.value->id] = declarations.input(input.name);
    learn_sizes(input, values[input.value->id], changes.resize);
  }
  for (const auto& [name, value] : graph.weights()) {
    const bool is_kept = std::ranges::count(options.keep_inputs, name) > 0;
    require<InputError>(!graph.is_fixed(value) || !(is_kept || options.params.contains(name)),
                        "the value of {} has shaped this graph: name it when the model is imported",
                        quote(name));
    values[value->id] = declarations.weight(name, changes.constant(value->constant));
  }
  declarations.finish();
  for (StatePair& state : out.origin.states) {
    if (state.first) state.first = changes.constant(*state.first);
  }
  copy_body(graph, out, std::move(values), changes);
  return out;
}

}  // namespace trivet
