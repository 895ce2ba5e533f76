// The range of a whole tensor, kept by the kernel that stores the tensor.
#include "driver/pipeline.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/ordering.h"
#include "kernels/windows.h"
#include "ops/nn/attention.h"
#include "ops/nn/layers.h"
#include "ops/quant/quantised.h"

namespace trivet::test {
namespace {

/// The scale grows with both ends of the range, and is continuous where the codes are not.
Value scale_of(Value x) { return ops::quantise_to_fit(x).scale; }

/// Lanes past the end of a row hold 0. This makes them the greatest, if they count.
Value peaked_at_zero(Value x) { return -ops::apply(Op::Abs, {x}) * 9 + 5; }

Case ranged(const Case& build) {
  return [=](Net& net, const Dims& s) { return scale_of(peaked_at_zero(build(net, s))); };
}

/// For each group of the graph, how many running maxima it has, leaving out those with none.
std::vector<size_t> maxima_of(const Case& build, const Dims& sizes) {
  Net net;
  net.output(build(net, sizes));
  const auto backend = make_backend({.target = "cpu:avx2"});
  std::vector<size_t> counts;
  for (const Group& group : run_pipeline(remove_dead_nodes(net.graph), *backend, {}).groups) {
    if (!group.maxima.empty()) counts.push_back(group.maxima.size());
  }
  return counts;
}

void check_kept(const Case& build, const std::vector<Ints>& points, const std::string& kernel) {
  check_symbolic(build, points, {.kernel = kernel});
  check_static(build, {points.back()});
  EXPECT_EQ(maxima_of(build, to_dims(points.back())), std::vector<size_t>{2});
}

TEST(RunningMaxima, OfElementwiseWork) {
  const Case plain = [](Net& net, const Dims& s) { return net.input(s); };
  check_kept(ranged(plain), {{0, 5}, {3, 0}, {1, 1}, {1, 3}, {2, 4099}, {3, 17}}, "elementwise");
}

TEST(RunningMaxima, OfAMatmul) {
  for (const int64_t columns : {19, 128}) {
    const Case layer = [=](Net& net, const Dims& s) {
      return ops::matmul(net.input({s[0], 9}), net.weights({9, columns}));
    };
    check_kept(ranged(layer), {{0}, {1}, {300}, {7}}, "gemm");
  }
}

TEST(RunningMaxima, OfAttentionThroughItsViews) {
  const Case attention = [](Net& net, const Dims& s) {
    const Values qkv{net.input({2, 3, s[0], 8}), net.input({2, 3, s[0], 8}),
                     net.input({2, 3, s[0], 8})};
    return scale_of(ops::merge_heads(ops::attention(qkv[0], qkv[1], qkv[2], {}).result));
  };
  check_kept(attention, {{0}, {1}, {17}}, "attention");
}

TEST(RunningMaxima, OfImages) {
  const Case winograd = [](Net& net, const Dims& s) {
    return convolve(net, net.input({1, s[0], s[0], 64}), square(2, 3, 1, 1), 64);
  };
  check_kept(ranged(winograd), {{1}, {9}}, "");
  const Case chained = [](Net& net, const Dims& s) {
    const Value image = convolve(net, net.input({1, s[0], s[0], 3}), square(2, 3, 1, 1), 19);
    return ops::pool(Op::Max, image, square(2, 3, 2, 1));
  };
  check_kept(ranged(chained), {{1}, {11}}, "");
}

TEST(RunningMaxima, OfASideResult) {
  const Case norm = [](Net& net, const Dims& s) {
    const Value x = net.input(s);
    const Value centred = x - ops::reduce(Op::Max, x, {-1});
    net.output(centred);
    net.output(ops::reduce(Op::Min, centred, {-1}));
    return scale_of(centred);
  };
  check_kept(norm, {{0, 20}, {1, 20}, {5, 70}}, "reduce");
}

TEST(RunningMaxima, AreWholeBeforeTheirRowsReadThem) {
  const Case scaled = [](Net& net, const Dims& s) {
    const Value x = net.input(s);
    const Value centred = x - ops::reduce(Op::Max, x, {-1});
    return ops::reduce(Op::Add, centred / scale_of(centred), {-1});
  };
  check_kept(scaled, {{1, 20}, {5, 70}}, "reduce");
  check_static(scaled, {{1, 70}});
}

TEST(RunningMaxima, LeaveOutWhatAScatterOverwrites) {
  const Case scattered = [](Net& net, const Dims&) {
    const Value table = net.input({1, 19}) * 100;
    return scale_of(ops::scatter(table, net.indices({1, 19}, 1), net.input({1, 19}), 0));
  };
  check_static(scattered);
  EXPECT_TRUE(maxima_of(scattered, {}).empty());
}

}  // namespace
}  // namespace trivet::test
