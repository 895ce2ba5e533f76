// TfIdfVectorizer over integers: every window of the input is compared with every n-gram.
#include <algorithm>

#include "frontend/onnx/ops/standard/families.h"
#include "ir/primitives/ordering.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

/// Bounds the size of the graph, which has a comparison for each length and each skip.
constexpr int64_t max_reach = 64;

/// How often each row of `grams` occurs in each row of `x`, with its elements `step` apart.
Value count_matches(Value x, Value grams, int64_t step) {
  const int64_t n = grams.dim(1).value();
  const Dim windows = max(x.dim(1) - (n - 1) * step, 0);
  Value matches;
  for (int64_t i = 0; i < n; ++i) {
    const Value elements = ops::unsqueeze(ops::narrow(x, 1, i * step, windows), {1});
    const Value same = ops::equal(elements, ops::narrow(grams, 1, i, 1));
    matches = matches ? ops::apply(Op::And, {matches, same}) : same;
  }
  return ops::squeeze(ops::sum(ops::cast(matches, DType::F32), {2}), {2});
}

/// [batch, n-grams], in the pool's order.
Value count_pool(NodeReader& node, Value x) {
  const Integers pool = required(node.integers("pool_int64s"), "pool_int64s");
  Integers starts = required(node.integers("ngram_counts"), "ngram_counts");
  starts.push_back(std::ssize(pool));
  const int64_t shortest = required(node.integer("min_gram_length"), "min_gram_length");
  const int64_t longest = required(node.integer("max_gram_length"), "max_gram_length");
  const int64_t skips = required(node.integer("max_skip_count"), "max_skip_count");
  require(skips >= 0 && skips <= max_reach && longest <= max_reach,
          "max_skip_count is {} and max_gram_length {}, where 0 to {} are supported", skips,
          longest, max_reach);
  const Value all = vector_constant(node.graph(), DType::I64, pool);
  Values counts;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    require(
        starts[n - 1] >= 0 && starts[n - 1] <= starts[n] && (starts[n] - starts[n - 1]) % n == 0,
        "ngram_counts does not divide the pool into whole {}-grams", n);
    const int64_t length = starts[n] - starts[n - 1];
    const Value grams = ops::reshape(ops::narrow(all, 0, starts[n - 1], length), {length / n, n});
    Value total = ops::broadcast_to(ops::scalar(node.graph(), make_scalar(DType::F32, 0)),
                                    {x.dim(0), length / n});
    const int64_t steps = n == 1 ? 1 : skips + 1;
    for (int64_t step = 1; n >= shortest && n <= longest && step <= steps; ++step) {
      total = total + count_matches(x, grams, step);
    }
    counts.push_back(total);
  }
  return ops::concat(counts, 1);
}

Values vectorize(NodeReader& node) {
  const Value x = node.input(0);
  require(is_integer(x.dtype()) && (x.rank() == 1 || x.rank() == 2),
          "the input must be a vector or a matrix of integers, but is {}", x.type());
  const Dim batch = x.rank() == 2 ? x.dim(0) : 1;
  Value counts = count_pool(node, ops::reshape(ops::cast(x, DType::I64), {batch, x.dim(-1)}));
  const Integers places = required(node.integers("ngram_indexes"), "ngram_indexes");
  require(!places.empty() && counts.dim(1) == std::ssize(places) && std::ranges::min(places) >= 0,
          "ngram_indexes must have a position for each of the {} n-grams", counts.dim(1));
  const std::string_view mode = required(node.text("mode"), "mode");
  require(mode == "TF" || mode == "IDF" || mode == "TFIDF", "mode {} is not supported",
          quote(mode));
  if (mode == "IDF") counts = ops::minimum(counts, ops::scalar_like(counts, 1));
  const std::optional<std::vector<float>> weights = node.reals("weights");
  if (weights && mode != "TF")
    counts = counts * vector_constant(node.graph(), DType::F32, *weights);

  const Dim width = Dim(std::ranges::max(places)) + 1;
  const Value indices =
      ops::broadcast_to(vector_constant(node.graph(), DType::I64, places), counts.shape());
  const Value zeros = ops::broadcast_to(ops::scalar_like(counts, 0), {batch, width});
  const Value y = ops::scatter(zeros, indices, counts, 1, Op::Add);

  return {ops::reshape(y, join(part(x.shape(), 0, -1), {width}))};
}

}  // namespace

const OperatorTable ngram_operators{
    {"TfIdfVectorizer", {vectorize, "No strings. Lengths and skips of at most 64."}},
};

}  // namespace trivet::onnx
