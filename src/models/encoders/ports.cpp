#include "models/encoders/ports.h"

#include "frontend/refuse_where.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

/// A negative id would count from its table's end. The check rides on the bools `kept`, which have
/// a small kernel of their own anyway.
Value refuse_negative(Value ids, const std::string& name, Value kept) {
  const Value is_negative = ops::less(ids, ops::scalar_like(ids, 0));
  const Value same =
      refuse_where(is_negative, name + " has a negative id", ops::cast(kept, DType::I32));
  return ops::cast(same, DType::Bool);
}

}  // namespace

std::vector<DeclaredInput> Ports::declare() const {
  std::vector<DeclaredInput> inputs = declare_side("", has_types);
  if (!has_target) return inputs;
  for (const DeclaredInput& input : declare_side("decoder_", false)) inputs.push_back(input);
  return inputs;
}

std::vector<DeclaredInput> Ports::declare_side(const std::string& prefix, bool typed) const {
  std::vector<Size> sentences{"batch"};
  if (has_choices) sentences.emplace_back("choices");
  std::vector<Size> tokens = sentences;
  tokens.emplace(time_major ? tokens.begin() : tokens.end(), prefix + "seq");

  std::vector<DeclaredInput> inputs{{prefix + "input_ids", DType::I64, tokens}};
  if (!by_length) inputs.push_back({prefix + "attention_mask", DType::I64, tokens});
  if (typed) inputs.push_back({"token_type_ids", DType::I64, tokens});
  if (by_length) inputs.push_back({prefix + "valid_length", DType::I64, sentences});
  return inputs;
}

Tokens Ports::source(Network& net) const {
  // By these names the runtime knows which inputs may be left out: see runtime/exec/text_inputs.h.
  net.layer("inputs", is_typed ? "Tokens" : "UntypedTokens");
  const Value ids = read(net, "", "input_ids");
  const Value types = has_types ? read(net, "", "token_type_ids") : Value();
  Value kept = refuse_negative(ids, "input_ids", read_kept(net, ""));
  if (types) kept = refuse_negative(types, "token_type_ids", kept);
  return {ids, types, kept, padding_mask(kept)};
}

std::optional<Tokens> Ports::target(Network& net) const {
  if (!has_target) return std::nullopt;
  net.layer("decoder_inputs", "Tokens");
  const Value given = read(net, "decoder_", "input_ids");
  const Dim batch = time_minor(net.input("input_ids")).dim(0);
  const Value ids = ops::conform(given, {batch, given.dim(1)}, "decoder_input_ids");
  const Value kept = refuse_negative(given, "decoder_input_ids", read_kept(net, "decoder_"));
  return Tokens{.ids = ids, .mask = causal_mask(kept)};
}

Value Ports::read(const Network& net, const std::string& prefix, const std::string& name) const {
  const Dims shape = net.input(prefix + "input_ids").shape();
  const Value x = time_minor(ops::conform(net.input(prefix + name), shape, prefix + name));
  return ops::flatten(x, x.rank() - 1);
}

Value Ports::read_kept(const Network& net, const std::string& prefix) const {
  if (!by_length) return ops::cast(read(net, prefix, "attention_mask"), DType::Bool);
  const Value ids = time_minor(net.input(prefix + "input_ids"));
  const std::string name = prefix + "valid_length";
  const Value lengths = ops::conform(net.input(name), part(ids.shape(), 0, -1), name);
  return ops::less(ops::iota(ids.graph(), ids.dim(-1)), ops::flatten(lengths, lengths.rank()));
}

Value Ports::time_minor(Value input) const {
  if (!time_major) return input;
  return ops::transpose(input, has_choices ? ops::Axes{1, 2, 0} : ops::Axes{1, 0});
}

Value Ports::per_token(Value x) const {
  ops::Axes order = axis_range(0, x.rank());
  if (time_major) std::swap(order[0], order[1]);
  return ops::transpose(x, order);
}

Value Ports::per_sentence(const Network& net, Value x) const {
  return has_choices ? ops::reshape(x, part(time_minor(net.input("input_ids")).shape(), 0, 2)) : x;
}

}  // namespace trivet::models
