// MPNet: RoBERTa without token types, whose scores also get a bias for the distance to each key.
#include <bit>

#include "models/encoders/roberta.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

// `transformers` has these, whatever the config says.
constexpr int64_t padding = 1;
constexpr int64_t buckets = 32;
constexpr int64_t farthest = 128;  ///< Keys beyond it share a bucket.

/// On each side, the nearest 8 keys have a bucket each. Then there are two for each doubling.
int64_t bucket_of(int64_t ahead) {
  const auto distance = static_cast<uint64_t>(std::abs(ahead));
  const uint64_t own = distance < 8 ? distance : 7 + std::bit_width(distance * distance / 64);
  return std::min<int64_t>(static_cast<int64_t>(own), buckets / 2 - 1) +
         (ahead > 0 ? buckets / 2 : 0);
}

/// The bias for keys that are so many positions `ahead` of their queries, with the heads first.
Value bias_for(Value table, Value ahead) {
  const Tensor numbers(DType::I64, {2 * farthest + 1});
  for (int64_t i = -farthest; i <= farthest; ++i)
    numbers.values<int64_t>()[farthest + i] = bucket_of(i);
  const Value most = ops::scalar_like(ahead, farthest);
  const Value near = ops::minimum(ops::maximum(ahead, -most), most);
  return ops::take(ops::transpose_matrix(table),
                   ops::take(ops::constant(table.graph(), numbers), near + most, 0), 1);
}

/// Adds the bias for the distances among `n` rows.
Mask with_distances(Mask mask, Value table, const Dim& n) {
  Graph& graph = table.graph();
  if (mask.options.ends && !mask.queries) {
    // A packed batch has too many pairs of rows to store a bias for each.
    const Value diagonals = bias_for(table, ops::range(graph, n, -n - 1, -1));
    mask.options.position_bias =
        graph.add(prim::toeplitz, {ops::unsqueeze(diagonals, {0})}, attr::Iota{n});
  } else {
    const Value rows = ops::iota(graph, n);
    mask.options.position_bias = bias_for(table, rows - ops::unsqueeze(mask.select(rows, 0), {1}));
  }
  return mask;
}

Value encode(const TextModel& model) {
  const AttentionNames attention{"attention.attn.q", "attention.attn.k", "attention.attn.v",
                                 "attention.attn.o", "attention.LayerNorm"};
  const LayerSettings settings = bert::read_settings(model.config);
  const int64_t width = model.count("hidden_size");
  Value x = bert::embed_words(model, width);
  x = x + roberta::embed_counted_positions(model, width, padding);
  x = model.body.norm("embeddings.LayerNorm", x, settings.norm);

  const Json rows = model.config["relative_attention_num_buckets"];
  if (rows.count() < buckets) rows.refuse(fmt::format("at least {}", buckets));
  const Value table =
      model.body.table("encoder.relative_attention_bias", rows.count(), settings.heads);
  const int64_t depth = model.count("num_hidden_layers");
  const Mask usual = with_distances(model.source.mask, table, x.dim(1));
  const std::optional<Mask>& fewer = model.source.last_mask;
  const Mask last = fewer ? with_distances(*fewer, table, x.dim(1)) : usual;
  for (int64_t i = 0; i < depth; ++i) {
    const Module layer = model.body.child("encoder.layer", i);
    x = attention_block(layer, attention, settings, attending_to_itself(x),
                        i == depth - 1 ? last : usual);
    x = feed_forward_block(layer, bert::feed_forward_names, settings, x);
  }
  return x;
}

}  // namespace

Family mpnet_family() {
  Family family = roberta_family();
  family.model_type = "mpnet";
  family.class_name = "MPNet";
  family.prefix = "mpnet.";
  family.defaults = R"({"vocab_size": 30527, "hidden_size": 768, "num_hidden_layers": 12,
      "num_attention_heads": 12, "intermediate_size": 3072, "hidden_act": "gelu",
      "max_position_embeddings": 512, "layer_norm_eps": 1e-12,
      "relative_attention_num_buckets": 32})";
  family.extra = Extra::Nothing;
  family.encode = encode;
  family.first_position = [](const Json&) { return padding + 1; };
  return family;
}

}  // namespace trivet::models
