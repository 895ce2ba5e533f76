#include "ir/primitives/control.h"

#include <algorithm>

#include "ir/expr/shape.h"

namespace trivet {
namespace {

/// Checks a control node's operands and regions against each other.
class ControlCall {
 public:
  ControlCall(const Call& call, size_t regions, Dims defines)
      : call_(call), defines_(std::move(defines)) {
    require(call.regions.size() == regions, "{} takes {} regions, not {}", call.primitive.name,
            regions, call.regions.size());
    for (const Dim& dim : defines_)
      require(dim.atom() != nullptr && dim.atom()->is_leaf(), "{} is not the name of a size", dim);
  }

  /// A control node has no value of its own.
  Definition definition(std::vector<TensorType> results) const {
    return {.type = {DType::Bool, {0}}, .results = std::move(results), .defines = defines_};
  }

  void expect_inputs() const {
    size_t count = 0;
    for (const auto& region : call_.regions) count += region->inputs().size();
    call_.expect_operands(count);
    auto operand = call_.operands.begin();
    for (const auto& region : call_.regions) {
      for (const NamedValue& input : region->inputs())
        expect_instance(*operand++, input.value.type());
    }
  }

  /// The types of a region's outputs as `shapes` has them. Those from `first_row` on gain an axis.
  std::vector<TensorType> result_types(const Dims& shapes, const Graph& region,
                                       size_t first_row) const {
    std::vector<TensorType> types;
    int64_t at = 0;
    for (const auto& [name, value] : region.outputs()) {
      const int64_t added = types.size() >= first_row ? 1 : 0;
      const int64_t end = at + added + value.rank();
      require(end <= std::ssize(shapes), "shapes has too few sizes for the results");
      types.push_back({value.dtype(), part(shapes, at, end)});
      expect_instance(value.type(), {value.dtype(), part(shapes, at + added, end)});
      at = end;
    }
    return types;
  }

 private:
  /// Requires `actual` to be `general`, but for the dims that the node defines.
  void expect_instance(const TensorType& actual, TensorType general) const {
    for (size_t axis = 0; axis < std::min(actual.shape.size(), general.shape.size()); ++axis) {
      Dim& dim = general.shape[axis];
      if (std::ranges::count(defines_, dim) > 0) dim = actual.shape[axis];
    }
    require(actual == general, "{} has a value of {}, where {} is needed", call_.primitive.name,
            actual, general);
  }

  const Call& call_;
  Dims defines_;
};

Definition define_read_size(const Call& call) {
  call.expect_operands(1);
  const auto& [position, sign, defined] = call.attributes.as<attr::ReadSize>();
  const TensorType& x = call.operands[0];
  require(!is_float(x.dtype) && position >= 0 && proves_le(position, product(x.shape) - 1),
          "{} has no integer at position {}", x, position);
  require(sign == 1 || sign == -1, "the sign is {}", sign);
  return ControlCall(call, 0, {defined}).definition({});
}

Definition define_branch(const Call& call) {
  const auto& branch = call.attributes.as<attr::Branch>();
  const ControlCall control(call, 2, branch.defines);
  control.expect_inputs();
  const size_t no_rows = std::numeric_limits<size_t>::max();
  const std::vector results = control.result_types(branch.shapes, *call.regions[0], no_rows);
  require(results == control.result_types(branch.shapes, *call.regions[1], no_rows),
          "the branches' results differ in number or in type");
  return control.definition(results);
}

Definition define_loop(const Call& call) {
  const auto& [carried, count, again, shapes, defined] = call.attributes.as<attr::Loop>();
  const ControlCall control(call, 1, defined);
  const Graph& body = *call.regions[0];
  require(!defined.empty(), "a loop must define the number of its iterations");
  require(
      carried >= 0 && carried <= std::min(std::ssize(body.inputs()), std::ssize(body.outputs())),
      "the body cannot carry {} values", carried);
  control.expect_inputs();
  const std::vector results = control.result_types(shapes, body, carried);
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    const TensorType& type = results[i];
    if (i < carried) {
      require(type == body.inputs()[i].value.type(), "the state {} comes out as {}",
              body.inputs()[i].value.type(), type);
      continue;
    }
    const bool runs_to_end = again == 1 && type.shape[0] == count;
    require(runs_to_end || type.shape[0] == defined[0], "{} does not have a row for each iteration",
            type);
  }
  return control.definition(results);
}

}  // namespace

const Primitive prim::read_size{"read_size", define_read_size, attr::ReadSize{}};
const Primitive prim::branch{"branch", define_branch, attr::Branch{}};
const Primitive prim::loop{"loop", define_loop, attr::Loop{}};

bool defines(const Node& node, const Dim& size) {
  return std::ranges::count(node.defines(), size) > 0;
}

std::vector<DimRule> row_rules(const Node& loop) {
  const Dim& done = loop.defines()[0];
  const std::vector<TensorType>& types = loop.definition->results;
  std::vector<DimRule> rules;
  for (size_t i = loop.as<attr::Loop>().carried; i < types.size(); ++i) {
    const Dims& now = loop.regions[0]->outputs()[i].value.shape();
    for (size_t axis = 0; axis < now.size(); ++axis) {
      const Dim& before = types[i].shape[axis + 1];
      if (before == now[axis]) continue;
      rules.push_back({max(equality(before, now[axis]), -done),
                       "the iterations' results cannot be stacked: a size changes from {} to {}",
                       {before, now[axis]}});
    }
  }
  return rules;
}

std::map<size_t, std::vector<DimCheck>> checks_by_place(const Graph& graph) {
  std::map<std::string, size_t> ready;
  for (const Node& node : graph.nodes()) {
    if (!node.is_control()) continue;
    for (const Dim& size : node.defines()) ready[size.atom()->name] = node.id + 1;
  }
  std::map<size_t, std::vector<DimCheck>> placed;
  for (const DimCheck& check : graph.checks()) {
    size_t place = 0;
    for (const std::string& name : dim_names(join({check.rule.condition}, check.rule.values))) {
      if (const auto found = ready.find(name); found != ready.end())
        place = std::max(place, found->second);
    }
    placed[place].push_back(check);
  }
  return placed;
}

}  // namespace trivet
