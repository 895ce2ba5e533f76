// The map kernel template: every operation on every type, views, and indexing.

#include "ir/reference/interpreter.h"
#include "kernels/harness.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

const Options exact{.kernel = "elementwise", .tolerance = 0};
const Options pieces{.kernel = "partitioned", .tolerance = 0};

/// An integer type saturates these, which gives its lowest and its highest value.
const std::vector<double> edge_values{0,    -0.0, 1,   -1,   2,     -7,    0.5,    -1.5, 2.5,
                                      127,  128,  255, -129, 65536, 3e9,   -3e9,   1e19, 3e38,
                                      1e-5, -1e3, inf, -inf, nan,   1e-40, -1e-310};

/// Two inputs that between them hold every pair of the edge values.
Values edge_pairs(Net& net, DType type) {
  std::vector<double> left;
  std::vector<double> right;
  for (const double a : edge_values) {
    left.insert(left.end(), edge_values.size(), a);
    right.insert(right.end(), edge_values.begin(), edge_values.end());
  }
  return {net.input(vector_of(type, left)), net.input(vector_of(type, right))};
}

bool is_transcendental(Op op) {
  return op == Op::Exp || op == Op::Log || op == Op::Erf || op == Op::Tanh || op == Op::Sin ||
         op == Op::Cos || op == Op::Atan || op == Op::Pow;
}

class MapOfType : public testing::TestWithParam<int> {
 protected:
  static DType type() { return static_cast<DType>(GetParam()); }
};

INSTANTIATE_TEST_SUITE_P(, MapOfType, testing::Range(0, dtype_count),
                         [](const auto& p) { return to_text(static_cast<DType>(p.param)); });

TEST_P(MapOfType, ComputesEachOperationToTheBit) {
  check_static(
      [](Net& net, const Dims&) {
        const Values pair = edge_pairs(net, type());
        for (int i = 0; i < op_count; ++i) {
          const auto op = static_cast<Op>(i);
          if (!accepts(op, type()) || is_transcendental(op) || op == Op::Select) continue;
          Values operands{pair.begin(), pair.begin() + arity(op)};
          if ((op == Op::Div || op == Op::Rem) && is_integer(type()))
            operands[1] = pair[1] + ops::cast(ops::equal(pair[1], pair[1] * 0), type());
          net.output(ops::apply(op, operands));
        }
        return ops::select(net.input(pair[0].shape(), DType::Bool), pair[0], pair[1]);
      },
      {{}}, exact);
}

TEST_P(MapOfType, CastsToEachType) {
  check_static(
      [](Net& net, const Dims&) {
        const Value x = net.input(vector_of(type(), edge_values));
        for (int to = 1; to < dtype_count; ++to) net.output(ops::cast(x, static_cast<DType>(to)));
        return ops::cast(x, DType::Bool);
      },
      {{}}, exact);
}

TEST(Elementwise, ReadsBitsAsAnotherType) {
  check_static(
      [](Net& net, const Dims&) {
        for (const auto& [from, to] : {std::pair{DType::F16, DType::BF16},
                                       {DType::I8, DType::Bool},
                                       {DType::I64, DType::F64}}) {
          net.output(ops::bitcast(net.input({19}, from), to));
        }
        return ops::bitcast(net.input({19}), DType::U32);
      },
      {{}}, exact);
}

TEST(Elementwise, ComputesOnHalvesInFloat32) {
  for (const DType type : {DType::F16, DType::BF16}) {
    check_static(
        [&](Net& net, const Dims&) {
          const Values pair = edge_pairs(net, type);
          net.output(ops::less(pair[0], pair[1]));
          const Value product = pair[0] * pair[1];  // Some of float16's are denormal.
          return ops::pad(product - 3, {2}, {1}, ops::scalar_like(product, 0.1));
        },
        {{}}, exact);
  }
  EXPECT_THAT([] { parse("x = input f16[2]  y = neg(x)"); }, fails_with("not defined on f16"));
}

using Harness = OnCpu;

TEST_F(Harness, CatchesAReadOfOneElementTooMany) {
  const Compiled compiled(parse("x = input f32[9]  y = neg(x)  output \"y\" y"), *backends()[0], 3);
  EXPECT_THAT([&] { compiled.run({Random().tensor(DType::F32, {8})}); },
              fails_with<InternalError>("strays past the end of a buffer"));
}

TEST(Elementwise, ComputesTranscendentalsAtTheEdges) {
  for (const DType type : {DType::F32, DType::F64}) {
    check_static(
        [&](Net& net, const Dims&) {
          const Values pair = edge_pairs(net, type);
          for (const Op op : {Op::Exp, Op::Log, Op::Erf, Op::Tanh, Op::Sin, Op::Cos, Op::Atan}) {
            net.output(ops::apply(op, {pair[1]}));
          }
          return ops::apply(Op::Pow, pair);
        },
        {{}}, {.tolerance = type == DType::F32 ? 1e-6 : 1e-15});
  }
}

TEST(Elementwise, DividesIntegersByAConstantThatWouldTrap) {
  check_static([](Net& net, const Dims&) {
    const Value x = net.input(vector_of(DType::I32, edge_values));
    for (const Op op : {Op::Div, Op::Rem}) net.output(ops::apply(op, {x, ops::scalar_like(x, -1)}));
    return x / 7;
  });
}

TEST(Elementwise, RefusesAnIntegerDivisorOfZeroInAnyLaneButAnIdleOne) {
  for (const char* op : {"div", "rem"}) {
    const Graph graph =
        parse(fmt::format(R"(a = input i32[n]  b = input i32[n]  y = {}(a, b)  output "y" y)", op));
    for (const auto& backend : backends()) {
      const Compiled compiled(graph, *backend, 3);
      const Tensor threes = vector_of(DType::I32, std::vector<double>(19, 3));
      EXPECT_TRUE(compiled.gives({threes, threes}, interpret(graph, {threes, threes}), 0));
      for (const int position : {0, 9, 18}) {
        std::vector<double> divisors(19, 3);
        divisors[position] = 0;
        const std::vector inputs{threes, vector_of(DType::I32, divisors)};
        EXPECT_THAT([&] { compiled.run(inputs); }, fails_with<InputError>("division by zero"));
        EXPECT_THAT([&] { interpret(graph, inputs); }, fails_with<InputError>("division by zero"));
      }
    }
  }
}

TEST(Elementwise, CoversEachLength) {
  const Case chain = [](Net& net, const Dims& s) { return ops::relu(net.input(s) * 3 + 1); };
  // The longer ones are cut into several tasks.
  check_symbolic(chain, grid({around_vectors({1, 2, 512})}), exact);
  check_static(chain, grid({{0, 1, 2, 3, 8, 9, 17, 4096, 4097}}), exact);
  check_static(chain, {{}}, exact);
}

TEST(Elementwise, Broadcasts) {
  const Case outer = [](Net& net, const Dims& s) {
    const Value column = net.input({s[0], 1});
    const Value row = net.input({s[1]});
    return (net.input({2, s[0], s[1]}) + column) * row;
  };
  check_symbolic(outer, grid({{0, 1, 3}, around_vectors()}), exact);
  check_static(outer, {{3, 1}, {1, 9}, {5, 17}}, exact);
}

TEST(Elementwise, BroadcastsSizesThatTurnOutToBeOne) {
  check_symbolic(
      [](Net& net, const Dims& s) {
        const Value a = net.input({s[0], s[1]});
        return a - net.input({s[2], s[3]});
      },
      {{3, 19, 3, 19}, {1, 19, 3, 1}, {3, 1, 1, 19}, {1, 1, 1, 1}, {0, 5, 1, 5}, {2, 1, 2, 0}},
      exact);
}

TEST(Elementwise, TransposesAndReshapes) {
  for (const DType type : {DType::F32, DType::U8}) {
    const Case shuffle = [&](Net& net, const Dims& s) {
      const Value x = ops::transpose(net.input({s[0], s[1], 3}, type), {2, 1, 0});
      net.output(x);
      return ops::reshape(x, {s[0], 3 * s[1]});
    };
    check_symbolic(shuffle, grid({around_vectors({1}), {0, 1, 6}}), exact);
    check_static(shuffle, {{17, 4}, {2, 16}}, exact);
  }
}

TEST(Elementwise, SlicesForwardAndBackward) {
  const Case slices = [](Net& net, const Dims& s) {
    const Value x = net.input({3, s[0]});
    net.output(ops::slice_clamped(x, 1, 1, max_dim, 2));
    net.output(ops::slice_clamped(x, 1, -2, 0, -3));
    return ops::slice(x, {2, s[0] - 1}, {-1, -1}, x.shape());
  };
  check_symbolic(slices, grid({around_vectors({1, 3})}), exact);
  check_static(slices, {{1}, {50}}, exact);
}

TEST(Elementwise, PadsAndCrops) {
  const Case pads = [](Net& net, const Dims& s) {
    const Value x = net.input(s);
    const Value padded = ops::pad(x * 2, {1, 3}, {2, 9}, ops::scalar_like(x, -inf));
    net.output(padded);
    return ops::pad(padded, {-2, -1}, {1, 1}, net.input(Dims{}));
  };
  check_symbolic(pads, grid({{0, 1, 2}, around_vectors()}), pieces);
  check_static(pads, {{2, 0}, {1, 1}, {3, 13}}, pieces);
}

TEST(Elementwise, Concatenates) {
  const Case joins = [](Net& net, const Dims& s) {
    const Value a = net.input({2, s[0]});
    const Value b = net.input({2, s[1]});
    const Value wide = ops::concat({a, -b, net.input({2, 1}), a}, 1);
    net.output(wide);
    return ops::concat({b, b * b}, 0);
  };
  check_symbolic(joins, grid({around_vectors({1}), {0, 1, 8, 21}}), pieces);
  check_static(joins, {{0, 3}, {1, 1}, {16, 7}}, pieces);
}

TEST(Elementwise, ConcatenatesMorePartsThanOneNodeTakes) {
  check_static([](Net& net, const Dims&) {
    Values parts;
    for (int i = 0; i < 19; ++i) parts.push_back(net.input({i % 3}, DType::I16));
    return ops::concat(parts, 0);
  });
}

TEST(Elementwise, CutsItsLoopsWhereGuardsChange) {
  // A part may start and end anywhere in a task's block, or span several.
  const Case cache = [](Net& net, const Dims& s) {
    const Value fresh = ops::transpose(net.input({s[1], 2, 130}), {1, 0, 2});
    return -ops::concat({net.input({2, s[0], 130}), fresh}, 1);
  };
  check_symbolic(cache, {{0, 1}, {1, 0}, {30, 1}, {31, 1}, {40, 33}}, pieces);
  const Case framed = [](Net& net, const Dims& s) {
    const Value row = ops::concat({net.input({2, s[0]}), net.input({2, s[1]})}, 1);
    return ops::pad(row, {1, 3}, {1, 0}, ops::scalar_like(row, 7));
  };
  check_symbolic(framed, {{0, 0}, {4093, 5}, {4090, 4200}}, pieces);
  check_static(framed, {{1, 1}, {4090, 17}}, pieces);
}

TEST(Elementwise, ComputesWithSizes) {
  check_symbolic(
      [](Net& net, const Dims& s) {
        net.output(ops::sizes(net.graph, {s[0], (s[0] - 5) / 2, (3 - s[0]) % 4}, {3}));
        return net.input(s, DType::I64) + ops::iota(net.graph, s[0]);
      },
      grid({around_vectors({1})}), exact);
}

TEST(Elementwise, CopiesOutputsThatAreNotComputed) {
  check_static([](Net& net, const Dims&) {
    const Value x = net.input({5});
    const Value y = -x;
    for (const Value output : {x, y, net.weights({9}), net.weights({})}) net.output(output);
    return y;
  });
}

TEST(Elementwise, Gathers) {
  const Case lookups = [](Net& net, const Dims& s) {
    const Value table = net.input({s[0], s[1]});
    net.output(ops::take(table, net.indices({2, s[2]}, s[0]), 0));
    return ops::take(-table, net.indices({s[2]}, s[1], DType::I32), 1);
  };
  check_symbolic(lookups, grid({{1, 5}, {1, 8, 19}, around_vectors({1})}), exact);
  check_static(lookups, {{1, 1, 9}, {4, 17, 17}}, exact);
}

TEST(Elementwise, GathersAlongTwoAxesUnderPadding) {
  check_symbolic(
      [](Net& net, const Dims& s) {
        const Value table = net.input({5, 7});
        const Value picked = ops::gather(table, {net.indices(s, 5), net.indices(s, 7)}, {-1, -1});
        return ops::pad(picked, {3}, {2}, ops::scalar_like(table, 0));
      },
      grid({around_vectors({1})}), pieces);
}

TEST(Elementwise, ReportsABadIndexInAnyLane) {
  const Graph graph = parse(R"(
    table = input f32[rows]
    ids = input i64[n]
    y = gather(table, ids, axes=[-1]) from "Gather" "words"
    output "y" y)");
  for (const auto& backend : backends()) {
    const Compiled compiled(graph, *backend, 3);
    const auto expect_refusal = [&](int64_t rows, const std::vector<double>& ids, double bad) {
      const std::vector inputs{Random().tensor(DType::F32, {rows}), vector_of(DType::I64, ids)};
      EXPECT_THAT([&] { compiled.run(inputs); },
                  fails_with<InputError>(fmt::format(
                      "node \"words\" (Gather): index {} is out of range for an axis of {}",
                      make_scalar(DType::I64, bad), rows)));
    };
    for (const double bad : {5.0, -6.0, inf, -inf}) {
      constexpr int length = 16 + 3;  // The widest vector, and a rest.
      for (int position = 0; position < length; ++position) {
        std::vector<double> ids(length, 4);
        ids[position] = bad;
        expect_refusal(5, ids, bad);
      }
    }
    expect_refusal(0, {0}, 0);
  }
}

/// The error of `actual`, in units of the last place that a float32 has at `exact`.
double ulps(float actual, double exact) {
  if (std::isnan(exact)) return std::isnan(actual) ? 0 : inf;
  if (std::isinf(static_cast<float>(exact))) return actual == static_cast<float>(exact) ? 0 : inf;
  return std::isnan(actual)
             ? inf
             : std::abs(actual - exact) / std::ldexp(1, std::max(std::ilogb(exact), -126) - 23);
}

struct MathFunction {
  Op op;
  double (*exact)(double);
  double bound;  ///< As backend/math.h states it.
  std::vector<double> at_special_values;
};

const std::vector<double> special_values{0, -0.0, 200, -200, inf, -inf, nan};
const std::vector<MathFunction> math_functions{
    {Op::Exp, std::exp, 2, {1, 1, inf, 0, inf, 0, nan}},
    {Op::Log, std::log, 2, {-inf, -inf, std::log(200), nan, inf, nan, nan}},
    {Op::Sin, std::sin, 1, {0, -0.0, std::sin(200), -std::sin(200), nan, nan, nan}},
    {Op::Cos, std::cos, 1, {1, 1, std::cos(200), std::cos(200), nan, nan, nan}},
    {Op::Atan,
     std::atan,
     2,
     {0, -0.0, std::atan(200), -std::atan(200), std::atan(inf), -std::atan(inf), nan}},
    {Op::Erf, std::erf, 6, {0, -0.0, 1, -1, 1, -1, nan}},
    {Op::Tanh, std::tanh, 6, {0, -0.0, 1, -1, 1, -1, nan}}};

/// Samples of every exponent, and then many more from where the functions bend and end.
Tensor math_arguments() {
  std::vector<double> xs;
  const auto sample = [&](int low, int high, int per_octave) {
    for (int i = low * per_octave; i < high * per_octave; ++i) {
      const double x = std::exp2(static_cast<double>(i) / per_octave);
      xs.insert(xs.end(), {x, -x});
    }
  };
  sample(-149, 128, 64);
  sample(-8, 7, 8192);
  return vector_of(DType::F32, xs);
}

TEST(Math, StaysWithinItsBounds) {
  const Tensor xs = math_arguments();
  for (const auto& [op, exact, bound, at_special_values] : math_functions) {
    Net net;
    net.output(ops::apply(op, {net.input({Dim::symbol("n")})}));
    for (const auto& backend : backends()) {
      SCOPED_TRACE(to_text(op) + " on " + backend->target().name);
      const Compiled compiled(net.graph, *backend, 3);
      EXPECT_TRUE(compiled.gives({vector_of(DType::F32, special_values)},
                                 {vector_of(DType::F32, at_special_values)}, 0));
      const Tensor ys = compiled.run({xs})[0];
      std::pair<double, float> worst;
      for (int64_t i = 0; i < xs.size(); ++i) {
        const float x = xs.values<float>()[i];
        const float y = ys.values<float>()[i];
        worst = std::max(worst, {ulps(y, exact(x)), x});
      }
      EXPECT_LE(worst.first, bound) << "at " << worst.second;
    }
  }
}

}  // namespace
}  // namespace trivet::test
