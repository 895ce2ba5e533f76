#include "frontend/huggingface/checkpoint.h"

#include <filesystem>
#include <optional>
#include <ranges>

#include "frontend/external_data.h"
#include "io/source_files.h"
#include "support/error.h"

namespace trivet::huggingface {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view config_name = "config.json";

/// The folder's file of that name, or else of that name in another case. A link that leads nowhere
/// counts, so that opening it says what is wrong.
std::optional<std::string> find_file(const fs::path& folder, std::string_view name) {
  std::error_code ignored;
  if (fs::exists(fs::symlink_status(folder / name, ignored))) return folder / name;
  for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
    if (has_ending(file.native(), fmt::format("/{}", name))) return file;
  }
  return std::nullopt;
}

Json read_json(const std::string& file) {
  const SharedBytes content = read_source_file(file);
  return {{reinterpret_cast<const char*>(content.bytes.data()), content.bytes.size()}, quote(file)};
}

StoredTensors read_shard(const std::string& file) {
  return read_safetensors(read_source_file(file), quote(file));
}

/// As in `transformers`, the index only lists the shards, and all that they hold counts.
StoredTensors read_shards(const fs::path& folder, const std::string& index) {
  const Json places = read_json(index)["weight_map"];
  std::map<std::string, StoredTensors> shards;
  for (const std::string& name : places.keys()) {
    const std::string shard = places[name].text();
    if (!shards.contains(shard))
      shards[shard] = read_shard(external_data_file(folder / config_name, shard, "the shard"));
    require(shards[shard].contains(name), "{} puts the tensor {} in {}, which does not have it",
            quote(index), quote(name), quote(shard));
  }
  StoredTensors tensors;
  for (auto& [name, shard] : std::views::reverse(shards)) tensors.merge(shard);
  return tensors;
}

StoredTensors read_named_tensors(const fs::path& folder, const Json& name) {
  const bool is_index = has_ending(name.text(), ".safetensors.index.json");
  if (!is_index && !has_ending(name.text(), ".safetensors"))
    name.refuse("the name of a .safetensors or a .safetensors.index.json");
  const std::string file =
      external_data_file(folder / config_name, name.text(), "the file of weights");
  return is_index ? read_shards(folder, file) : read_shard(file);
}

}  // namespace

Json read_settings(const std::string& folder, std::string_view name) {
  const std::optional<std::string> file = find_file(folder, name);
  return file ? read_json(*file) : Json("{}", quote((fs::path(folder) / name).native()));
}

std::optional<std::string> read_whole(const std::string& folder, std::string_view name) {
  const std::optional<std::string> file = find_file(folder, name);
  if (!file) return std::nullopt;
  const SharedBytes content = read_source_file(*file);
  return std::string(reinterpret_cast<const char*>(content.bytes.data()), content.bytes.size());
}

std::map<std::string, std::string> read_tokenizer_files(const std::string& folder) {
  std::map<std::string, std::string> files;
  for (const char* name : {"chat_template.jinja", "special_tokens_map.json", "tokenizer.json",
                           "tokenizer_config.json"}) {
    if (auto bytes = read_whole(folder, name)) files[name] = std::move(*bytes);
  }
  return files;
}

Json read_config(const std::string& folder) {
  require(!find_file(folder, "adapter_config.json"),
          "{} has an adapter, such as LoRA, in adapter_config.json: merge it into the weights with "
          "peft's merge_and_unload, and save the result to a new folder",
          quote(folder));
  const std::optional<std::string> file = find_file(folder, config_name);
  require(file.has_value(), "{} is a folder without a config.json, and so no Hugging Face model",
          quote(folder));
  return read_json(*file);
}

StoredTensors read_tensors(const std::string& folder, const Json& config) {
  if (const Json name = config["transformers_weights"]; !name.is_null())
    return read_named_tensors(folder, name);
  if (const auto file = find_file(folder, "model.safetensors")) return read_shard(*file);
  if (const auto file = find_file(folder, "model.safetensors.index.json"))
    return read_shards(folder, *file);
  require<Unsupported>(
      !find_file(folder, "pytorch_model.bin") && !find_file(folder, "pytorch_model.bin.index.json"),
      "{} has its weights only as pytorch_model.bin, which is a pickle: load the model with "
      "its own library, whose save_pretrained writes model.safetensors",
      quote(folder));
  fail<Unsupported>("{} has neither model.safetensors nor model.safetensors.index.json",
                    quote(folder));
}

std::vector<SavedModule> read_modules(const std::string& folder) {
  const std::optional<std::string> file = find_file(folder, "modules.json");
  if (!file) return {};
  std::vector<SavedModule> modules;
  for (const Json& entry : read_json(*file).elements()) {
    const std::string path = entry["path"].text();
    modules.push_back({entry["type"].text(),
                       path.empty() ? folder : external_data_file(*file, path, "the module")});
  }
  require(!modules.empty(), "{} lists no modules", quote(*file));
  return modules;
}

}  // namespace trivet::huggingface
