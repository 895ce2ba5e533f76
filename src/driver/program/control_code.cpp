// The part of GraphCode that writes control flow. Values pass in and out of regions by sharing
// their memory, and only a loop's rows are copied.
#include <set>

#include "driver/program/graph_code.h"
#include "ir/expr/shape.h"
#include "ir/primitives/control.h"

namespace trivet {

void GraphCode::emit_control(const Node& node) {
  if (node.is(prim::read_size)) {
    emit_read(node);
    return;
  }
  for (const Dim& symbol : node.defines()) size_.define(symbol, size_.fresh());
  const Buffers results = node.is(prim::branch) ? emit_branch(node) : emit_loop(node);
  for (size_t id = node.id; id < graph_.nodes().size(); ++id) {
    const Node& user = graph_.nodes()[id];
    if (user.is(prim::result) && user.operands[0]->id == node.id) {
      add(Share{buffer_of(Value(&user)), results[user.as<attr::Result>().index]});
    }
  }
  for (const BufferRegister result : results) release(result);
}

void GraphCode::emit_read(const Node& node) {
  const Value x = node.operands[0];
  const DimRegister read = size_.fresh();
  add(ReadDim{read, buffer_of(x), x.dtype(), node.as<attr::ReadSize>().position,
              to_text(node.source)});
  const DimRegister number = size_.compute(DimOp::Mul, read, size_(node.as<attr::ReadSize>().sign));
  size_.define(node.defines()[0], size_.compute(DimOp::Max, number, size_(0)));
}

GraphCode::Buffers GraphCode::emit_branch(const Node& node) {
  Buffers results = new_buffers(node.definition->results.size());
  auto operand = node.operands.begin();
  const auto side = [&](size_t number) {
    const Graph& region = *node.regions[number];
    Buffers arguments;
    while (arguments.size() < region.inputs().size()) arguments.push_back(buffer_of(*operand++));
    emit_region(node, number, arguments, [&](const Buffers& outputs) {
      Dims actual;
      for (size_t i = 0; i < outputs.size(); ++i) {
        add(Share{results[i], outputs[i]});
        actual = join(actual, region.outputs()[i].value.shape());
      }
      take_dims(node, node.as<attr::Branch>().shapes, actual);
    });
  };
  const uint32_t test =
      add(Branch{size_(node.as<attr::Branch>().condition), 0, to_text(node.source)});
  side(0);
  const uint32_t skip = add(Jump{});
  land(test);
  side(1);
  land(skip);
  return results;
}

GraphCode::Buffers GraphCode::emit_loop(const Node& node) {
  const size_t carried = node.as<attr::Loop>().carried;
  Buffers results = new_buffers(node.definition->results.size());
  for (const Dim& symbol : node.defines()) size_.copy(size_(symbol), size_(0));
  for (size_t i = 0; i < carried; ++i) {
    add(Share{results[i], buffer_of(node.operands[i])});
    take_dims(node, node.definition->results[i].shape, node.operands[i].shape());
  }
  for (size_t i = carried; i < results.size(); ++i) add(Allocate{results[i], size_(0)});
  const DimRegister again = size_.fresh();
  size_.copy(again, size_(1));

  const uint32_t head = program_.instructions.size();
  size_.in_region([&] {
    const DimRegister left = size_(node.as<attr::Loop>().count - node.defines()[0]);
    const uint32_t test =
        add(Branch{size_.compute(DimOp::Min, left, again), 0, to_text(node.source)});
    emit_iteration(node, results, again);
    add(Jump{head});
    land(test);
  });
  return results;
}

void GraphCode::emit_iteration(const Node& node, const Buffers& results, DimRegister again) {
  const size_t carried = node.as<attr::Loop>().carried;
  Buffers arguments;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    arguments.push_back(i < carried ? results[i] : buffer_of(node.operands[i]));
  }
  emit_region(node, 0, arguments, [&](const Buffers& outputs) {
    for (const DimRule& rule : row_rules(node)) size_.enforce({rule, node.source});
    size_.copy(again, size_(node.as<attr::Loop>().again));
    const Dim& done = node.defines()[0];
    Dims shapes{done};
    Dims actual{done + 1};
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Value value = node.regions[0]->outputs()[i].value;
      if (i < carried) {
        release(results[i]);
        add(Share{results[i], outputs[i]});
      } else {
        add(Append{results[i], outputs[i], size_(bytes_of(value))});
      }
      shapes = join(shapes, part(node.definition->results[i].shape, i < carried ? 0 : 1));
      actual = join(actual, value.shape());
    }
    take_dims(node, shapes, actual);
  });
}

void GraphCode::emit_region(const Node& node, size_t number, const Buffers& arguments,
                            const std::function<void(const Buffers&)>& finish) {
  const Graph& region = *node.regions[number];
  GraphCode code(shared_, region, schedule_.regions.at(node.id)[number]);
  size_.in_region([&] {
    for (size_t i = 0; i < arguments.size(); ++i) {
      add(Share{code.buffer_of(region.inputs()[i].value), arguments[i]});
    }
    code.emit();
    Buffers outputs;
    for (const NamedValue& output : region.outputs())
      outputs.push_back(code.buffer_of(output.value));
    finish(outputs);
    for (const BufferRegister output : std::set(outputs.begin(), outputs.end())) release(output);
  });
}

void GraphCode::take_dims(const Node& node, const Dims& shapes, const Dims& actual) {
  // All are read before any is written: an iteration may exchange two dims.
  std::vector<std::pair<DimRegister, DimRegister>> moves;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (!defines(node, shapes[i])) continue;
    moves.emplace_back(size_(shapes[i]), size_.fresh());
    size_.copy(moves.back().second, size_(actual[i]));
  }
  for (const auto& [to, from] : moves) size_.copy(to, from);
}

void GraphCode::land(uint32_t position) {
  Instruction& instruction = program_.instructions[position];
  auto* jump = std::get_if<Jump>(&instruction);
  (jump != nullptr ? jump->target : std::get<Branch>(instruction).target) =
      program_.instructions.size();
}

}  // namespace trivet
