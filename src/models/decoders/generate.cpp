#include "models/decoders/generate.h"

#include "format/generation.h"
#include "ir/primitives/ordering.h"
#include "models/decoders/network.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {

static_assert(generation::page_length == keys_per_page);

std::vector<DeclaredInput> inputs_of_generate() {
  const std::array<Size, 6> lengths{"tokens", "tokens", "rows", "tokens", "tokens", "pages"};
  std::vector<DeclaredInput> inputs;
  for (size_t i = 0; i < lengths.size(); ++i)
    inputs.push_back({std::string(generation::inputs[i]), DType::I64, std::vector{lengths[i]}});
  return inputs;
}

std::vector<NamedValue> generate(Network& net, const Decoder& decoder, DType cache) {
  Graph& graph = net.graph();
  net.layer("inputs", "UntypedTokens");
  std::vector<std::string>& ports = graph.origin.entries[std::string(generation::entry)];
  ports.assign(generation::inputs.begin(), generation::inputs.end());
  const Value positions = net.input("positions");
  graph.check({positions.dim(0) - 1, "there are no tokens"});
  const Value pages = net.input("pages");
  const Value begins = net.input("starts") * keys_per_page;
  const Value keys = begins + positions;
  const Value listed = keys / keys_per_page;
  const Value slots = keys + (ops::take(pages, listed, 0) - listed) * keys_per_page;
  std::vector<NamedValue> outputs(1);
  const auto remember = [&](Value x, const std::string& name) {
    const Dim capacity = Dim::symbol(std::string(generation::capacity));
    const Value state = graph.input(name, {cache, {1, x.dim(1), capacity, x.dim(3)}});
    const Value places = ops::broadcast_to(ops::unsqueeze(slots, {1}), x.shape());
    outputs.push_back({"next." + name, ops::scatter(state, places, ops::cast(x, cache), 2)});
    graph.origin.states.push_back({name, outputs.back().name});
    ports.insert(ports.end(), {name, outputs.back().name});
    return ops::upcast(outputs.back().value);
  };
  graph.origin.first_sizes.emplace(generation::capacity, generation::page_length);
  const ops::AttentionOptions mask{.begins = begins, .ends = keys + 1, .pages = pages};
  const Value states = decode(
      net, decoder,
      {ops::unsqueeze(net.input("ids"), {0}), positions, net.input("lengths"), mask, remember});
  net.layer("wanted", "Gather");
  outputs[0] = {"scores",
                logits(net, decoder, ops::take(ops::squeeze(states, {0}), net.input("wanted"), 0))};
  ports.push_back(outputs[0].name);
  return outputs;
}

}  // namespace trivet::models
