#include "ops/nn/recurrent.h"

#include "ops/control/control.h"
#include "ops/math/math.h"
#include "ops/nn/attention.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// Gives the next state, from the input's share of the gates and the state before.
using Cell = std::function<Values(Region&, Value, const Values&)>;

Values split_gates(Value x, int64_t count) { return split(x, -1, Dims(count, x.dim(-1) / count)); }

/// The input's share of the gates does not depend on the state, so it is one product for all steps.
Values recur(const Recurrence& layer, Value bias, const Cell& cell) {
  const Value shares = dense(layer.input, layer.weights, bias);
  const Dim length = shares.dim(0);
  const auto step = [&](Region& region, const Dim& number, const Values& state) -> Iteration {
    const Dim time = layer.backward ? length - 1 - number : number;
    Values next = cell(region, row_of(region.capture(shares), 0, time), state);
    if (!layer.lengths) return {next, {next[0]}};
    const Value lengths = unsqueeze(region.capture(layer.lengths), {1});
    const Value running = less(dim_like(lengths, time), lengths);
    const Value output = select(running, next[0], scalar_like(next[0], 0));
    for (size_t i = 0; i < next.size(); ++i) next[i] = select(running, next[i], state[i]);
    return {next, {output}};
  };
  Values results = loop(shares.graph(), length, layer.state, step);
  Value& outputs = results.back();
  if (layer.backward) outputs = slice(outputs, {length - 1, 0, 0}, {-1, 1, 1}, outputs.shape());
  return results;
}

}  // namespace

Values rnn(const Recurrence& layer, const Activation& activation) {
  const auto step = [&](Region& region, Value share, const Values& state) -> Values {
    return {activation(dense(state[0], region.capture(layer.hidden_weights), share))};
  };
  return recur(layer, layer.bias + layer.hidden_bias, step);
}

Values gru(const Recurrence& layer, const GruCell& cell) {
  const auto step = [&](Region& region, Value share, const Values& state) -> Values {
    const Value hidden = state[0];
    const Dims cut{2 * hidden.dim(1), hidden.dim(1)};
    const Values shares = split(share, 1, cut);
    const Values weights = split(region.capture(layer.hidden_weights), 0, cut);
    const Values biases = split(region.capture(layer.hidden_bias), 0, cut);
    const Values gates =
        split_gates(cell.gate(dense(hidden, weights[0], biases[0]) + shares[0]), 2);
    const Value recalled = cell.reset_after_product
                               ? dense(hidden, weights[1], biases[1]) * gates[1]
                               : dense(hidden * gates[1], weights[1], biases[1]);
    const Value candidate = cell.candidate(recalled + shares[1]);
    const Value fresh = (-gates[0] + 1) * candidate;
    return {fresh + gates[0] * hidden};
  };
  return recur(layer, layer.bias, step);
}

Values lstm(const Recurrence& layer, const LstmCell& cell) {
  const auto step = [&](Region& region, Value share, const Values& state) -> Values {
    const Values sums =
        split_gates(dense(state[0], region.capture(layer.hidden_weights), share), 4);
    const auto gate = [&](size_t i, Value cells) {
      if (!cell.peepholes) return cell.gate(sums[i]);
      return cell.gate(sums[i] + split_gates(region.capture(cell.peepholes), 3)[i] * cells);
    };
    const Value input = gate(0, state[1]);
    const Value kept = (cell.coupled ? -input + 1 : gate(2, state[1])) * state[1];
    const Value cells = kept + input * cell.candidate(sums[3]);
    const Value output = gate(1, cells);
    return {output * cell.output(cells), cells};
  };
  return recur(layer, layer.bias + layer.hidden_bias, step);
}

Values linear_attention(const LinearAttention& layer) {
  const auto step = [&](Region& region, const Dim& time, const Values& state) {
    const auto now = [&](Value x) { return unsqueeze(row_of(region.capture(x), 2, time), {2}); };
    const Value key = now(layer.key);
    Value change = now(layer.value);
    Value memory = layer.decay ? state[0] * transpose_matrix(now(layer.decay)) : state[0];
    if (layer.rate) change = change - matmul(key, memory);
    if (layer.rate) change = change * now(layer.rate);
    memory = memory + transpose_matrix(key) * change;
    Iteration next{{memory}, {squeeze(matmul_by_head(now(layer.query), memory), {2})}};
    if (layer.keep_memories) next.rows.push_back(memory);
    return next;
  };
  const Values done = loop(layer.query.graph(), layer.query.dim(2), {layer.memory}, step);
  Values results{transpose(done[1], {1, 2, 0, 3}), done[0]};
  if (layer.keep_memories) results.push_back(transpose(done[2], {1, 0, 2, 3, 4}));
  return results;
}

}  // namespace trivet::ops
