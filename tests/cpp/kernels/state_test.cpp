// Streams, against the interpreter with the states handed from each run to the next.
#include "ir/primitives/ordering.h"
#include "ir/reference/interpreter.h"
#include "kernels/harness.h"
#include "ops/nn/attention.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

const Dim tokens = Dim::symbol("tokens");
const Dim past = Dim::symbol("past");

/// The keys and values become the last two ports.
void add_outputs(Net& net, Value query, const Values& caches,
                 const ops::AttentionOptions& options) {
  net.output(ops::attention(query, ops::upcast(caches[0]), ops::upcast(caches[1]), options).result);
  for (int64_t i = 0; i < 2; ++i) {
    net.output(caches[i]);
    net.graph.origin.states.push_back(
        {net.graph.inputs().end()[i - 2].name, net.graph.outputs().back().name});
  }
}

/// Causal attention for 3 heads in each of 2 groups.
void attend_to_a_cache(Net& net, DType type, int64_t width, std::optional<int64_t> window) {
  const Value query = net.input({1, 6, tokens, width});
  Values caches{net.input({1, 2, tokens, width}), net.input({1, 2, tokens, width})};
  for (Value& x : caches)
    x = ops::concat({net.input({1, 2, past, width}, type), ops::cast(x, type)}, 2);
  add_outputs(net, query, caches,
              {.before = window, .after = 0, .starts = ops::sizes(net.graph, {past}, {})});
}

/// Each feed ends with the two states, which count only in the first.
void check_feeds(Net& net, std::vector<std::vector<Tensor>> feeds) {
  std::vector<Tensor> expected;
  std::vector<Tensor> outputs;
  for (std::vector<Tensor>& inputs : feeds) {
    if (!outputs.empty()) std::copy(outputs.begin() + 1, outputs.end(), inputs.end() - 2);
    outputs = interpret(net.graph, inputs);
    expected.push_back(outputs[0]);
    inputs.resize(inputs.size() - 2);
  }
  for (const auto& backend : backends()) {
    Stream stream = Compiled(net.graph, *backend, 3).model(Executor::Auto).stream();
    for (size_t i = 0; i < feeds.size(); ++i) {
      EXPECT_TRUE(agree(stream.run(feeds[i]).at(0), expected[i], rounding))
          << backend->target().name << ", run " << i;
    }
  }
}

void check_stream(Net& net, const Ints& lengths) {
  std::vector<std::vector<Tensor>> feeds;
  for (const int64_t length : lengths)
    feeds.push_back(net.sample_inputs({{tokens, length}, {past, 0}}));
  check_feeds(net, feeds);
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

/// The same for several sequences in a pool of four pages. The keys and values of each token go to
/// its slot, and are multiplied by its factor.
void attend_to_a_pool(Net& net, DType type) {
  const Value query = net.input({1, 6, tokens, 16});
  Values caches{net.input({1, 2, tokens, 16}), net.input({1, 2, tokens, 16})};
  const Value factors = net.input({tokens, 1});
  const Value slots = ops::broadcast_to(net.input({tokens, 1}, DType::I64), caches[0].shape());
  const ops::AttentionOptions ranges{.begins = net.input({tokens}, DType::I64),
                                     .ends = net.input({tokens}, DType::I64),
                                     .pages = net.input({4}, DType::I64)};
  for (Value& x : caches) {
    const Value pool = net.input({1, 2, 4 * keys_per_page, 16}, type);
    x = ops::scatter(pool, slots, ops::cast(x * factors, type), 2);
  }
  add_outputs(net, query, caches, ranges);
}

TEST(State, MayBeAPoolOfPagesWithNansPastEachSequence) {
  Net net;
  attend_to_a_pool(net, DType::F16);
  const std::vector<double> pages{3, 0, 2, 1};
  // The sequences start at the keys 250, 512 and 768. Each run writes some ranges of those, and the
  // first spoils what the others have yet to write.
  using Ranges = std::vector<std::pair<int64_t, int64_t>>;
  const std::vector<Ranges> runs{{{255, 260}, {515, 518}, {774, 777}},
                                 {{250, 255}, {512, 515}, {768, 774}},
                                 {{255, 256}, {515, 516}, {774, 775}},
                                 {{256, 258}, {775, 776}},
                                 {{516, 534}, {258, 259}}};
  std::vector<std::vector<Tensor>> feeds;
  for (const Ranges& ranges : runs) {
    const bool spoils = feeds.empty();
    std::array<std::vector<double>, 3> lists;
    for (const auto& [first, end] : ranges) {
      for (int64_t key = first; key < end; ++key) {
        const int64_t page = key / keys_per_page;
        lists[0].push_back((pages[page] * keys_per_page) +
                           static_cast<double>(key % keys_per_page));
        lists[1].push_back(static_cast<double>(page < 2 ? 250 : page * keys_per_page));
        lists[2].push_back(spoils ? 0 : static_cast<double>(key + 1));
      }
    }
    std::vector<Tensor> inputs = net.sample_inputs({{tokens, std::ssize(lists[0])}});
    std::ranges::fill(inputs[3].values<float>(), spoils ? NAN : 1);
    for (size_t i = 0; i < lists.size(); ++i)
      std::ranges::copy(lists[i], inputs[4 + i].values<int64_t>().begin());
    inputs[7] = vector_of(DType::I64, pages);
    feeds.push_back(std::move(inputs));
  }
  check_feeds(net, feeds);
}

}  // namespace
}  // namespace trivet::test
