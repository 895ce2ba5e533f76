#include "models/encoders/tokens.h"

#include <limits>

#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {

Value Mask::select(Value x, int64_t axis) const {
  return queries ? ops::take(x, queries, axis) : x;
}

Mask Mask::within(int64_t reach) const {
  Mask near = *this;
  if (queries) {
    near.options.begins = ops::maximum(options.begins, queries - ops::dim_like(queries, reach));
    near.options.ends = ops::minimum(options.ends, queries + ops::dim_like(queries, reach + 1));
  } else {
    near.options.before = near.options.after = reach;
  }
  return near;
}

Mask padding_mask(Value kept) {
  const Value zero = ops::scalar(kept.graph(), make_scalar(DType::F32, 0));
  const Value lowest = ops::scalar_like(zero, std::numeric_limits<float>::lowest());
  return {{.bias = ops::unsqueeze(ops::select(kept, zero, lowest), {1, 2})}};
}

Mask causal_mask(Value kept) {
  return {{.visible = kept ? ops::unsqueeze(kept, {1, 2}) : kept, .after = 0}};
}

void Tokens::skip_padding(Network& net, Reads reads) {
  packing.emplace(net, kept, reads == Reads::First);
  mask = {packing->keep_apart(padding_mask(packing->pack(kept)).options)};
  if (reads == Reads::Kept) return;
  last_mask = {mask.options, packing->begins};
  last_mask->options.begins = packing->begins;
  last_mask->options.ends = packing->ends;
}

Value Tokens::unpack(Value states) const {
  if (last_mask) return ops::reshape(states, {states.dim(1), 1, states.dim(2)});
  return packing ? packing->unpack(states) : states;
}

Value Tokens::last_kept() const { return last_mask ? ops::reduce(Op::Max, kept, {1}) : kept; }

void Tokens::limit_length(int64_t most) const {
  const Dim& length = ids.dim(1);
  ids.graph().check({most - length,
                     "the sequence has {} tokens, and the model takes at most {}",
                     {length, most}});
}

Value Tokens::embed_positions(Value table, int64_t first) const {
  limit_length(table.dim(0).value() - first);
  if (!packing) return ops::narrow(table, 0, first, ids.dim(1));
  return ops::take(table, packing->positions + static_cast<double>(first), 0);
}

}  // namespace trivet::models
