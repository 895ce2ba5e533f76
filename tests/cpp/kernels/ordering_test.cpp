// The kernel templates of scans, sorts and scatters.
#include "ir/primitives/ordering.h"

#include <limits>

#include "kernels/harness.h"
#include "ops/math/math.h"
#include "ops/tensor/searching.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

using ops::Order;

const Options scans{.kernel = "scan"};
const Options scatters{.kernel = "scatter"};
const Options sort{.kernel = "sort", .tolerance = 0};

TEST(Scan, AlongAndAcrossRows) {
  check_symbolic(
      [](Net& net, const Dims& s) {
        const Value x = net.input(s);
        net.output(ops::scan(Op::Max, x, 0));
        return ops::scan(Op::Add, x, 1);
      },
      grid({{0, 1, 3}, around_vectors({1})}), scans);
}

TEST(Scan, ByEachOperationOverSeveralBands) {
  for (const DType type : {DType::I8, DType::F64}) {
    check_static(
        [&](Net& net, const Dims& s) {
          const Value x = net.input(s, type);
          for (const Op op : {Op::Mul, Op::Min, Op::Max}) net.output(ops::scan(op, x, 1));
          return ops::scan(Op::Add, x, 1);
        },
        {{2, 3, 259, 1}}, scans);
  }
}

TEST(Scan, ReadsThroughViewsAndHasAnEpilogue) {
  check_static(
      [](Net& net, const Dims& s) {
        const Value totals = ops::scan(Op::Add, ops::reverse(net.input(s), 0), 0);
        return ops::transpose(totals * net.input({s[1]}), {1, 0});
      },
      {{5, 19}, {19, 1}}, scans);
}

/// Few distinct values, so that most have equals.
Value with_ties(Net& net, const Dims& shape) { return net.indices(shape, 4, DType::I32); }

TEST(Sort, IsStableInBothOrders) {
  check_symbolic(
      [](Net& net, const Dims& s) {
        net.output(ops::argsort(with_ties(net, s), 1, Order::Descending));
        return ops::argsort(net.input(s), 0);
      },
      {{0, 2}, {2, 0}, {1, 1}, {2, 3}, {4, 5}, {9, 8}, {33, 2}, {2, 65}}, sort);
}

TEST(Sort, KeepsTheFirstFew) {
  const Case first = [](Net& net, const Dims& s) {
    const Dim count = net.input({s[1]}).dim(0);
    net.output(ops::argsort(with_ties(net, {2, s[0]}), 1, Order::Ascending, count));
    // Each of these beats all before it, so the buffer fills as often as it can.
    net.output(ops::argsort(ops::iota(net.graph, s[0]), 0, Order::Descending, count));
    return ops::sorted_places(net.input({s[0]}), 0, Order::Descending, count) + 1;
  };
  check_symbolic(first, {{1, 0}, {40, 0}, {18, 1}, {19, 1}, {100, 3}, {100, 41}, {7, 7}}, sort);
  check_static(first, {{1, 1}, {2, 1}, {40, 0}, {70, 5}}, sort);
}

template <class T>
void check_sorts(DType type, const std::vector<T>& values) {
  const Tensor tensor(type, {std::ssize(values)});
  std::ranges::copy(values, tensor.values<T>().begin());
  check_static(
      [&](Net& net, const Dims&) {
        const Value x = net.input(tensor);
        net.output(ops::argsort(x, 0, Order::Descending));
        return ops::argsort(x, 0);
      },
      {{}}, sort);
}

TEST(Sort, OrdersTheEndsOfEachType) {
  constexpr float inf = std::numeric_limits<float>::infinity();
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  check_sorts<float>(DType::F32, {nan, 0.0F, inf, -0.0F, -nan, -inf, 1, -1, 0.0F, -2});
  check_sorts<double>(DType::F64, {-nan, 0.0, inf, -0.0, nan, -inf, 1e300, -1e300});
  check_sorts<int64_t>(DType::I64, {INT64_MAX, 0, INT64_MIN, -1, INT64_MAX, INT64_MIN});
  check_sorts<uint64_t>(DType::U64, {UINT64_MAX, 0, uint64_t{1} << 63, 1});
}

TEST(Scatter, ReplacesOrCombinesWhereIndicesRepeat) {
  check_symbolic(
      [](Net& net, const Dims& s) {
        const Value table = net.input({s[0], s[1]});
        const Value updates = net.input({s[2], s[1]});
        const Value indices = net.indices(updates.shape(), s[0]);
        net.output(ops::scatter(table, indices, updates, 0));
        return ops::scatter(table, indices, updates, 0, Op::Add);
      },
      grid({{1, 3}, around_vectors({1}), {0, 5}}), scatters);
}

TEST(Scatter, TakesUpdatesThatAreSmallerThanTheTable) {
  check_static(
      [](Net& net, const Dims& s) {
        const Value table = net.input({3, 19, s[0]}, DType::I32);
        const Value updates = net.input({2, 4, s[1]}, DType::I32);
        const Value indices = net.indices(updates.shape(), 19, DType::I32);
        for (const Op op : {Op::Mul, Op::Min, Op::Max})
          net.output(ops::scatter(table, indices, updates, 1, op));
        return ops::scatter(table, indices, updates, 1);
      },
      {{1, 1}, {9, 1}, {259, 17}}, scatters);
}

TEST(Scatter, StoresThroughViewsButHasNoEpilogue) {
  check_static(
      [](Net& net, const Dims&) {
        const Value table = net.input({3, 4, 19});
        const Value indices = net.indices({7, 2}, 3);
        const Value updates = net.input({7, 19});
        net.output(ops::transpose(ops::scatter_nd(table, indices, updates, Op::Add), {2, 0, 1}));
        return ops::scatter_nd(table, indices, updates, Op::Max) * 3;
      },
      {{}}, scatters);
}

TEST(Scatter, RefusesAnIndexOutOfRange) {
  Net net;
  const Tensor indices(DType::I64, {2});
  indices.values<int64_t>()[0] = -5;
  indices.values<int64_t>()[1] = 5;
  net.output(ops::scatter(net.input({5}), net.input(indices), net.input({2}), 0));
  EXPECT_THROW(Compiled(net.graph, *backends()[0], 3).run(net.sample_inputs()), InputError);
}

}  // namespace
}  // namespace trivet::test
