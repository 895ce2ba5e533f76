// Testing a graph pass, text in and text out. The interpreter checks that the answer stays.
#pragma once

#include "compiler/helpers.h"
#include "ir/graph/rewrite.h"
#include "ir/reference/interpreter.h"

namespace trivet::test {

using PassFunction = std::function<Graph(const Graph&)>;

/// What the outputs need, in an order that does not depend on the order of the nodes.
inline std::string canonical_text(const Graph& graph, int64_t max_elements = 64) {
  Graph out;
  Values copies(graph.nodes().size());
  for (const auto& [name, value] : graph.inputs())
    copies[value->id] = out.input(name, value.type());
  const std::function<Value(Value)> copy = [&](Value x) {
    if (copies[x->id]) return copies[x->id];
    Values operands;
    for (const Value operand : x->operands) operands.push_back(copy(operand));
    return copies[x->id] = out.copy(*x, operands);
  };
  for (const auto& [name, value] : graph.outputs()) out.output(name, copy(value));
  return to_text(out, {.sources = false, .max_elements = max_elements});
}

/// Both texts follow `shared`, and define the output `y`.
inline void expect_pass(const PassFunction& pass, const std::string& shared,
                        const std::string& before, const std::string& after) {
  const auto read = [&](const std::string& text) {
    return remove_dead_nodes(parse(shared + "\n" + text + "\noutput \"y\" y"));
  };
  const Graph original = read(before);
  const Graph result = pass(original);
  EXPECT_EQ(canonical_text(result), canonical_text(read(after)));

  Random random;
  std::vector<Tensor> inputs;
  for (const auto& [name, x] : original.inputs()) {
    inputs.push_back(random.tensor(x.dtype(), shape_at(x.shape(), {{Dim::symbol("n"), 3}})));
  }
  EXPECT_TRUE(agree(interpret(result, inputs).back(), interpret(original, inputs).back(), 1e-6));
}

inline void expect_unchanged(const PassFunction& pass, const std::string& shared,
                             const std::string& text) {
  expect_pass(pass, shared, text, text);
}

inline const std::string cube = "x = input f32[n,2,4]";

}  // namespace trivet::test
