// Streams, against the interpreter with the states handed from each run to the next.
#include "ir/reference/interpreter.h"
#include "kernels/harness.h"
#include "ops/nn/attention.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

const Dim tokens = Dim::symbol("tokens");
const Dim past = Dim::symbol("past");

/// Causal attention for 3 heads in each of 2 groups. Its keys and values are its last two ports.
void attend_to_a_cache(Net& net, DType type, int64_t width, std::optional<int64_t> window) {
  const Value query = net.input({1, 6, tokens, width});
  Values caches{net.input({1, 2, tokens, width}), net.input({1, 2, tokens, width})};
  for (Value& x : caches)
    x = ops::concat({net.input({1, 2, past, width}, type), ops::cast(x, type)}, 2);
  const ops::AttentionOptions reach{
      .before = window, .after = 0, .starts = ops::sizes(net.graph, {past}, {})};
  net.output(ops::attention(query, ops::upcast(caches[0]), ops::upcast(caches[1]), reach).result);
  for (size_t i = 0; i < caches.size(); ++i) {
    net.output(caches[i]);
    net.graph.origin.states.push_back(
        {net.graph.inputs()[3 + i].name, net.graph.outputs().back().name});
  }
}

void check_stream(Net& net, const Ints& lengths) {
  std::vector<std::vector<Tensor>> feeds;
  std::vector<Tensor> expected;
  std::vector<Tensor> outputs;
  for (const int64_t length : lengths) {
    std::vector<Tensor> inputs = net.sample_inputs({{tokens, length}, {past, 0}});
    feeds.emplace_back(inputs.begin(), inputs.begin() + 3);
    if (!outputs.empty()) std::copy(outputs.begin() + 1, outputs.end(), inputs.begin() + 3);
    outputs = interpret(net.graph, inputs);
    expected.push_back(outputs[0]);
  }
  for (const auto& backend : backends()) {
    Stream stream = Compiled(net.graph, *backend, 3).model(Executor::Auto).stream();
    for (size_t i = 0; i < feeds.size(); ++i) {
      EXPECT_TRUE(agree(stream.run(feeds[i]).at(0), expected[i], rounding))
          << backend->target().name << ", run " << i;
    }
  }
}

TEST(State, IsACacheThatAttentionReadsWhereItLies) {
  Net net;
  attend_to_a_cache(net, DType::F16, 16, {});
  check_stream(net, {3, 1, 60, 1, 190, 1, 1, 2, 1});
}

TEST(State, MayBeACacheOfAnyWidthUnderAWindow) {
  for (const int64_t width : {6, 32}) {
    Net net;
    attend_to_a_cache(net, DType::F32, width, 70);
    check_stream(net, {1, 140, 1, 0, 200, 1, 5, 170, 1, 70, 1});
  }
}

}  // namespace
}  // namespace trivet::test
