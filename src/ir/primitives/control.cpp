#include "ir/primitives/control.h"

#include <algorithm>

#include "ir/expr/shape.h"

namespace trivet {
namespace {

/// A control node has no value of its own.
Definition control(const Call& call, size_t regions) {
  require(call.regions.size() == regions, "{} takes {} regions, not {}", call.primitive.name,
          regions, call.regions.size());
  for (const Dim& size : call.list("defines")) {
    require(size.atom() != nullptr && size.atom()->is_leaf(), "{} is not the name of a size", size);
  }
  return {{DType::Bool, {0}}};
}

/// Requires `actual` to be `general`, but for the dims that the node defines.
void expect_instance(const Call& call, const TensorType& actual, TensorType general) {
  for (size_t axis = 0; axis < std::min(actual.shape.size(), general.shape.size()); ++axis) {
    Dim& size = general.shape[axis];
    if (std::ranges::count(call.list("defines"), size) > 0) size = actual.shape[axis];
  }
  require(actual == general, "{} has a value of {}, where {} is needed", call.primitive.name,
          actual, general);
}

/// The types of a region's outputs as `shapes` has them. Those from `first_row` on gain an axis.
std::vector<TensorType> result_types(const Call& call, const Graph& region, size_t first_row) {
  const Dims& shapes = call.list("shapes");
  std::vector<TensorType> types;
  int64_t at = 0;
  for (const auto& [name, value] : region.outputs()) {
    const int64_t added = types.size() >= first_row ? 1 : 0;
    const int64_t end = at + added + value.rank();
    require(end <= std::ssize(shapes), "shapes has too few sizes for the results");
    types.push_back({value.dtype(), part(shapes, at, end)});
    expect_instance(call, value.type(), {value.dtype(), part(shapes, at + added, end)});
    at = end;
  }
  return types;
}

void expect_inputs(const Call& call) {
  size_t count = 0;
  for (const auto& region : call.regions) count += region->inputs().size();
  call.expect_operands(count);
  auto operand = call.operands.begin();
  for (const auto& region : call.regions) {
    for (const NamedValue& input : region->inputs())
      expect_instance(call, *operand++, input.value.type());
  }
}

Definition define_read_size(const Call& call) {
  call.expect_operands(1);
  call.list("defines", 1);
  const TensorType& x = call.operands[0];
  const int64_t position = call.integer("position");
  const int64_t sign = call.integer("sign");
  require(!is_float(x.dtype) && position >= 0 && proves_le(position, product(x.shape) - 1),
          "{} has no integer at position {}", x, position);
  require(sign == 1 || sign == -1, "the sign is {}", sign);
  return control(call, 0);
}

Definition define_branch(const Call& call) {
  Definition definition = control(call, 2);
  call.list("condition", 1);
  expect_inputs(call);
  const size_t no_rows = std::numeric_limits<size_t>::max();
  definition.results = result_types(call, *call.regions[0], no_rows);
  require(definition.results == result_types(call, *call.regions[1], no_rows),
          "the branches' results differ in number or in type");
  return definition;
}

Definition define_loop(const Call& call) {
  Definition definition = control(call, 1);
  const Graph& body = *call.regions[0];
  const int64_t carried = call.integer("carried");
  call.list("count", 1);
  call.list("again", 1);
  require(!call.list("defines").empty(), "a loop must define the number of its iterations");
  require(
      carried >= 0 && carried <= std::min(std::ssize(body.inputs()), std::ssize(body.outputs())),
      "the body cannot carry {} values", carried);
  expect_inputs(call);
  definition.results = result_types(call, body, carried);
  for (int64_t i = 0; i < std::ssize(definition.results); ++i) {
    const TensorType& type = definition.results[i];
    if (i < carried) {
      require(type == body.inputs()[i].value.type(), "the state {} comes out as {}",
              body.inputs()[i].value.type(), type);
      continue;
    }
    const bool runs_to_end = call.list("again")[0] == 1 && type.shape[0] == call.list("count")[0];
    require(runs_to_end || type.shape[0] == call.list("defines")[0],
            "{} does not have a row for each iteration", type);
  }
  return definition;
}

}  // namespace

const Primitive prim::read_size{"read_size", define_read_size};
const Primitive prim::branch{"branch", define_branch};
const Primitive prim::loop{"loop", define_loop};

bool defines(const Node& node, const Dim& size) {
  return std::ranges::count(node.list("defines"), size) > 0;
}

std::vector<DimRule> row_rules(const Node& loop) {
  const Dim& done = loop.list("defines")[0];
  const std::vector<TensorType>& types = loop.definition->results;
  std::vector<DimRule> rules;
  for (size_t i = loop.integers("carried")[0]; i < types.size(); ++i) {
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
    for (const Dim& size : node.list("defines")) ready[size.atom()->name] = node.id + 1;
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
