#include "models/gguf/import.h"

#include <algorithm>
#include <ranges>

#include "frontend/gguf/parts.h"
#include "ir/graph/dim_error.h"
#include "models/decoders/build.h"
#include "models/gguf/metadata.h"
#include "models/gguf/weights.h"

namespace trivet::models {
namespace {

void refuse_other_kinds(const GgufFile& file) {
  require(file["adapter.type"].is_null(),
          "it is an adapter, such as LoRA: merge it into its model with llama-export-lora");
  const GgufValue kind = file["general.type"];
  if (kind.text_or("model") != "model") kind.refuse(R"("model")");
}

bool is_all_float32(const GgufFile& file) {
  return std::ranges::all_of(std::views::values(file.tensors),
                             [](const GgufTensor& tensor) { return tensor.type->name == "f32"; });
}

Graph build(const GgufFile& file, const CompileOptions& options) {
  refuse_other_kinds(file);
  GgufContents contents(file);
  GgufDecoder decoder = read_gguf_decoder(file["general.architecture"], contents);
  // Such files are made to be run so, and it loses little beside what their weights have lost.
  decoder.rounds_rows = options.precision == Precision::Own ||
                        options.precision == Precision::INT8 ||
                        options.precision == Precision::INT4;
  DecoderEntries entries = choose_entries(options, nullptr);
  if (!entries.cache && options.precision == Precision::Own && !is_all_float32(file))
    entries.cache = DType::F16;

  Network net(options, entries.inputs(), [&](Graph& graph, const auto& name, const auto& shape) {
    return read_gguf_weight(graph, contents, decoder, name, shape);
  });
  Graph graph = build_decoder(std::move(net), decoder, entries);
  if (!entries.has_head && !decoder.ties_words) contents.tensor("output.weight");
  contents.refuse_other_tensors();
  if (entries.generates)
    graph.origin.metadata = std::make_shared<const Metadata>(gguf_metadata(file, decoder));
  return graph;
}

}  // namespace

Graph import_gguf(const SharedBytes& content, const std::string& path,
                  const CompileOptions& options) {
  const std::string subject = path.empty() ? "this GGUF file" : quote(path);
  try {
    return build(gguf::read_model(content, path), options);
  } catch (const DimError& error) {
    fail<InputError>("{} cannot take these sizes: {}", subject, error.what());
  } catch (const ModelError& error) {
    fail("{}: {}", subject, error.what());
  }
}

}  // namespace trivet::models
