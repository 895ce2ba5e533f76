#include "models/sentences/packing.h"

#include "format/text_models.h"
#include "ops/math/math.h"
#include "ops/tensor/searching.h"
#include "ops/tensor/selection.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {

bool skips_padding(Choices& choices, const CompileOptions& options, bool usually) {
  const std::string chosen = choices.pick("padding", {"skip", "compute"});
  if (choices.has("padding")) return chosen == "skip";
  return usually && options.target.find("cuda") == std::string::npos &&
         options.executor != Executor::Graph;
}

Packing::Packing(Network& net, Value needed, bool from_start) {
  net.layer("packing", packing_operator);
  const Dim length = needed.dim(1);
  net.graph().check({length - 1, "the sequence has no first token"});
  const Value ones = ops::cast(needed, DType::I32);
  const Value last = ops::arg_extreme(Op::Max, ones, 1, ops::Tie::Last);
  const Value first = from_start ? ops::scalar_like(last, 0) : ops::arg_extreme(Op::Max, ones, 1);
  const Value all = ops::coordinate(needed, 1);
  const Value nearest = ops::minimum(ops::maximum(all, first), last);
  places_ = ops::nonzero_positions(ops::equal(nearest, all));
  owners_ = places_ / ops::dim_like(places_, length);
  positions = places_ - owners_ * ops::dim_like(places_, length);

  const Value counts = ops::squeeze(last + 1 - first, {1});
  ends = ops::scan(Op::Add, counts, 0);
  begins = ends - counts;
  rows_ = ops::unsqueeze(begins, {1}) + (nearest - first);
}

Value Packing::pack(Value x) const {
  const Value flat = ops::reshape(x, join({x.dim(0) * x.dim(1)}, part(x.shape(), 2)));
  return ops::take(flat, ops::unsqueeze(places_, {0}), 0);
}

Value Packing::unpack(Value x) const { return ops::take(ops::squeeze(x, {0}), rows_, 0); }

Value Packing::for_each_token(Value x) const { return ops::take(x, owners_, 0); }

ops::AttentionOptions Packing::keep_apart(ops::AttentionOptions options) const {
  options.begins = for_each_token(begins);
  options.ends = for_each_token(ends);
  options.usual_keys = positions.dim(0) / max(begins.dim(0), 1);
  return options;
}

}  // namespace trivet::models
