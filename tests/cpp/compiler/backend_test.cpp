// The loop IR's verifier, and targets.
#include "backend/cpu/backend.h"
#include "backend/cpu/gemm/microkernels/f32.h"
#include "compiler/helpers.h"
#include "ir/loop/builder.h"
#include "platform/cpu.h"

namespace trivet::test {
namespace {

using Body = std::function<void(loop::Builder& b, const loop::Value& floats)>;

/// Verifies a kernel with this body, when it is called.
auto verifying(const Body& body) {
  return [body] {
    loop::Builder b;
    body(b, b.buffer(0, DType::F32));
    loop::verify(std::move(b).finish(1));
  };
}

TEST(LoopVerifier, AcceptsAMaskedLoop) {
  EXPECT_NO_THROW(verifying([](loop::Builder& b, const loop::Value& floats) {
    b.loop(4, [&](const Dim& i) {
      const loop::Value at = b.offset(floats, i * 8);
      const loop::Value mask = b.holds(29 - i * 8 - b.lane(8));
      b.store(at, b.apply(Op::Neg, {b.load(at, 8, mask)}), mask);
    });
  })());
}

TEST(LoopVerifier, RefusesValuesOutOfScope) {
  const std::vector<Body> bodies{[](auto& b, auto floats) {
                                   loop::Value inner;
                                   b.loop(4, [&](const Dim&) { inner = b.load(floats, 1); });
                                   b.store(floats, inner);
                                 },
                                 [](auto& b, auto floats) {
                                   loop::Value counter;
                                   b.loop(4, [&](const Dim& i) { counter = b.index(i); });
                                   b.store(floats, b.convert(counter, DType::F32));
                                 },
                                 [](auto& b, auto floats) {
                                   loop::Value other_side;
                                   b.when(
                                       b.holds(Dim::symbol("n") - 1),
                                       [&] { other_side = b.load(floats, 1); },
                                       [&] { b.store(floats, other_side); });
                                 },
                                 [](auto& b, auto floats) { b.store(floats, {}); }};
  for (const Body& body : bodies) {
    EXPECT_THAT(verifying(body), fails_with<InternalError>("out of scope"));
  }
}

TEST(LoopVerifier, RefusesTypesThatDisagree) {
  const std::vector<Body> bodies{
      [](auto& b, auto floats) { b.apply(Op::Add, {b.load(floats, 1), b.index(1)}); },
      [](auto& b, auto floats) { b.apply(Op::Add, {b.load(floats, 4), b.load(floats, 8)}); },
      [](auto& b, auto floats) { b.apply(Op::Not, {b.load(floats, 1)}); },
      [](auto& b, auto floats) { b.apply(Op::Select, {b.index(1), floats, floats}); },
      [](auto& b, auto floats) { b.bitcast(b.load(floats, 1), DType::I64); },
      [](auto& b, auto floats) { b.extract(b.load(floats, 4), 3, 2); },
      [](auto& b, auto floats) { b.insert(b.load(floats, 4), 4, b.load(floats, 1)); },
      [](auto& b, auto floats) { b.store(floats, b.index(1)); },
      [](auto& b, auto floats) { b.load(floats, 8, b.holds(b.lane(4) - 1)); },
      [](auto& b, auto floats) { b.set(b.variable(b.index(0)), b.load(floats, 1)); },
      [](auto& b, auto) { b.load(b.index(0), 1); },
      [](auto& b, auto) { b.when(b.holds(b.lane(4) - 1), [] {}); }};
  for (size_t i = 0; i < bodies.size(); ++i) {
    EXPECT_THAT(verifying(bodies[i]), fails_with<InternalError>("ill-typed")) << "in body " << i;
  }
}

TEST(Targets, ResolveLlvmsNamesToAnInstructionSet) {
  for (const auto& [model, set] :
       {std::pair("nehalem", "cpu:sse"), std::pair("sandybridge", "cpu:sse"),
        std::pair("znver3", "cpu:avx2"), std::pair("alderlake", "cpu:avxvnni"),
        std::pair("skylake-avx512", "cpu:avx512"), std::pair("sapphirerapids", "cpu:avx512vnni"),
        std::pair("znver5", "cpu:zen4"), std::pair("neoverse-n1", "cpu:dotprod"),
        std::pair("cortex-a72", "cpu:neon")}) {
    const Cpu target = cpu::resolve_target(std::string("cpu:") + model);
    EXPECT_EQ(target.features, cpu::resolve_target(set).features) << model;
    EXPECT_EQ(target.llvm_tuning, model);
  }
}

TEST(Targets, ResolveCpuToWhatThisMachineRuns) {
  const Cpu host = cpu::resolve_target("cpu");
  EXPECT_EQ(host.architecture, host_architecture());
  EXPECT_THAT(host.features, testing::IsSubsetOf(host_features()));
}

TEST(Targets, RefuseOtherNames) {
  for (const char* name : {"", "tpu", "avx2", "cpu:", "cpu:znver99", "cpu:pentium4", "cpu:help"}) {
    EXPECT_THAT([&] { cpu::resolve_target(name); },
                fails_with<InputError>("unknown target " + quote(name)));
  }
}

TEST(Targets, HaveMicrokernelsThatFitTheirRegisters) {
  for (const char* name : {"cpu:sse", "cpu:avx2", "cpu:avx512", "cpu:neon"}) {
    const Cpu target = cpu::resolve_target(name);
    for (int64_t columns = 0; columns <= 200; ++columns) {
      const cpu::Microkernel best = best_microkernel(target, cpu::f32_microkernel, columns);
      EXPECT_GE(best.mr, 1);
      EXPECT_LT(best.mr * best.vectors + best.vectors, target.vectors.registers)
          << name << ", " << columns;
    }
    EXPECT_EQ(best_microkernel(target, cpu::f32_microkernel, target.lanes()).vectors, 1);
  }
}

}  // namespace
}  // namespace trivet::test
