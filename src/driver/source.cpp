#include "driver/source.h"

#include <algorithm>
#include <filesystem>

#include "format/artifact.h"
#include "format/text_models.h"
#include "frontend/mxnet/import.h"
#include "frontend/onnx/import.h"
#include "frontend/redeclare.h"
#include "frontend/state_option.h"
#include "io/gguf.h"
#include "io/source_files.h"
#include "ir/graph/text.h"
#include "ir/primitives/primitives.h"
#include "models/checkpoint.h"
#include "models/gguf/import.h"
#include "models/zoo.h"
#include "platform/denormals.h"
#include "platform/file.h"
#include "runtime/file_names.h"

namespace trivet {
namespace {

constexpr std::string_view zoo_prefix = "zoo:";
constexpr std::string_view hub_prefix = "hf:";
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

Graph read_text(std::string_view text, const CompileOptions& options) {
  require<InputError>(options.shapes.empty() && options.dtypes.empty() && options.params.empty() &&
                          options.keep_inputs.empty(),
                      "Trivet's text IR takes dims, but not shapes, dtypes, params or keep_inputs");
  Graph graph = parse_graph(text, find_primitive);
  if (options.dims.empty()) return graph;
  for (const auto& [name, value] : options.dims) {
    const auto has_it = [symbol = Dim::symbol(name)](const NamedValue& input) {
      return std::ranges::count(input.value.shape(), symbol) > 0;
    };
    require<InputError>(std::ranges::any_of(graph.inputs(), has_it), "no input has a size named {}",
                        quote(name));
  }
  return parse_graph(text, find_primitive, options.dims);
}

/// A zip file, whose directory at the end names a part that all of PyTorch's archives have.
bool is_pytorch_archive(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const std::string_view end = text.substr(text.size() - std::min<size_t>(text.size(), 4096));
  return text.starts_with("PK\3\4") && end.find("/byteorder") != std::string_view::npos;
}

Graph read_content(const SharedBytes& content, const std::string& path,
                   const CompileOptions& options, const std::vector<std::string>& inner_values) {
  const KeepDenormals keep;
  const std::string subject = path.empty() ? "this model" : quote(path);
  require(!is_artifact(content.bytes), "{} is already compiled{}", subject,
          !path.empty() && !claims_checked_format(path)
              ? ": load it instead"
              : ", and holds machine code. If you trust it, load it from a file named *.trivet");
  require(!is_pytorch_archive(content.bytes),
          "{} is PyTorch's, and reading it needs Python: give it to trivet.compile there, and "
          "save the model",
          subject);
  if (is_gguf(content.bytes) || has_ending(path, ".gguf"))
    return models::import_gguf(content, path, options);
  require<InputError>(options.model_options.empty(),
                      "this kind of file takes no model_options (--option): only a zoo network, a "
                      "Hugging Face folder and a GGUF file do");
  std::string_view text(reinterpret_cast<const char*>(content.bytes.data()), content.bytes.size());
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  if (is_mxnet_symbol(text)) return import_mxnet(text, path, options);
  return is_graph_text(text) ? read_text(text, options)
                             : import_onnx(content, path, options, inner_values);
}

Graph read_named(const std::string& source, const CompileOptions& options,
                 const std::vector<std::string>& inner_values) {
  require<InputError>(!source.starts_with(hub_prefix),
                      "{} is on the Hugging Face hub, and this library opens no connection: use "
                      "Python's package or its trivet command, or name a downloaded folder",
                      quote(source));
  if (source.starts_with(zoo_prefix))
    return build_zoo_network(source.substr(zoo_prefix.size()), options);
  std::error_code ignored;
  if (std::filesystem::is_directory(source, ignored)) return import_checkpoint(source, options);
  require(!has_ending(source, ".safetensors"),
          "{} holds only weights: name the folder that has it and its config.json", quote(source));
  require(!has_ending(source, ".params"), "{} holds only weights: name the -symbol.json beside it",
          quote(source));
  return read_content(read_source_file(source), source, options, inner_values);
}

}  // namespace

bool names_artifact(const std::string& source) {
  std::error_code ignored;
  return !claims_checked_format(source) && std::filesystem::is_regular_file(source, ignored) &&
         is_artifact(map_file(source).bytes);
}

Graph read_source(const std::string& source, const CompileOptions& options,
                  const std::vector<std::string>& inner_values) {
  return import_with_state(options, [&](const CompileOptions& plain) {
    return read_named(source, plain, inner_values);
  });
}

Graph read_source(std::span<const std::byte> bytes, const CompileOptions& options,
                  const std::vector<std::string>& inner_values) {
  return import_with_state(options, [&](const CompileOptions& plain) {
    return read_content({bytes, nullptr}, "", plain, inner_values);
  });
}

Graph read_source(const SharedBytes& content, const CompileOptions& options) {
  return import_with_state(
      options, [&](const CompileOptions& plain) { return read_content(content, "", plain, {}); });
}

Graph read_source(const Graph& graph, const CompileOptions& options,
                  const std::vector<std::string>& /*inner_values*/) {
  require<InputError>(options.model_options.empty(),
                      "a graph is built already: give model_options to import_model or zoo.get");
  Graph copy = import_with_state(
      options, [&](const CompileOptions& plain) { return redeclare(graph, plain); });
  // What was added to it may compare one sentence with another.
  copy.origin.operators.erase(packing_operator);
  return copy;
}

}  // namespace trivet
