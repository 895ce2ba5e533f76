// The differential fuzzer: random graphs, at every level and on both executors, against the
// interpreter. TRIVET_FUZZ_FIRST and TRIVET_FUZZ_COUNT choose the seeds.
#include <cstdlib>
#include <cstring>

#include "fuzz/random_graph.h"
#include "ir/reference/interpreter.h"
#include "kernels/harness.h"

namespace trivet::test {
namespace {

/// About a minute's worth.
constexpr uint64_t default_count = 200;

/// Lets an exact zero have either sign, which depends on the order of a sum.
constexpr double no_error = 1e-30;

uint64_t setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

struct Example {
  std::string sizes;
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
};

std::vector<Example> make_examples(const RandomGraph& made, Random random) {
  std::vector<Example> examples;
  for (const Bindings& point : made.points) {
    Example& example = examples.emplace_back();
    for (const auto& [name, value] : point) example.sizes += fmt::format(" {}={}", name, value);
    example.inputs = random_inputs(made.graph, point, random);
    example.expected = interpret(made.graph, example.inputs);
  }
  return examples;
}

/// `models` come from `compiled`, and must give its very bits.
testing::AssertionResult passes(const Compiled& compiled, const std::vector<Model>& models,
                                const Example& example, const std::vector<double>& errors) {
  const std::vector<Tensor> outputs = compiled.run(example.inputs);
  for (size_t i = 0; i < errors.size(); ++i) {
    testing::AssertionResult result =
        agree(outputs.at(i), example.expected[i], std::max(errors[i], no_error));
    if (!result) return result << ", in output " << i;
  }
  for (const Model& model : models) {
    if (std::ranges::equal(model.run(example.inputs), outputs, same_bits)) continue;
    return testing::AssertionFailure()
           << (&model == models.data() ? "the VM" : "the default executor") << " gives other bits";
  }
  return testing::AssertionSuccess();
}

void check(const RandomGraph& made, uint64_t seed) {
  const std::vector<Example> examples = make_examples(made, Random(seed));
  const Backends all = backends();
  for (int level = 0; level <= 3; ++level) {
    const auto& backend = all[(seed + level) % all.size()];
    const Compiled compiled(made.graph, *backend, level);
    // The default is the graph executor, for every model that it can run.
    const std::vector<Model> models{compiled.model(Executor::VM), compiled.model(Executor::Auto)};
    for (const Example& example : examples) {
      ASSERT_TRUE(passes(compiled, models, example, made.errors))
          << "on " << backend->target().name << " at level " << level << ", with" << example.sizes;
    }
  }
}

using Fuzz = testing::TestWithParam<uint64_t>;

TEST_P(Fuzz, AgreesWithTheInterpreter) {
  const uint64_t seed = GetParam();
  const RandomGraph made = random_graph(seed);
  EXPECT_NO_THROW(check(made, seed));
  EXPECT_FALSE(HasFailure()) << "seed " << seed << " makes this "
                             << to_text(made.graph, {.sources = false});
}

auto seeds() {
  const uint64_t first = setting("TRIVET_FUZZ_FIRST", 0);
  return testing::Range(first, first + setting("TRIVET_FUZZ_COUNT", default_count));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Fuzz, seeds(), testing::PrintToStringParamName());

}  // namespace
}  // namespace trivet::test
