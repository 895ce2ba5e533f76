#include "frontend/huggingface/folder.h"

#include <filesystem>
#include <optional>

#include "frontend/companion.h"
#include "support/file.h"

namespace trivet::huggingface {
namespace {

namespace fs = std::filesystem;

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
  const SharedBytes content = map_file(file);
  return {{reinterpret_cast<const char*>(content.bytes.data()), content.bytes.size()}, quote(file)};
}

StoredTensors read_shard(const std::string& file) {
  return read_safetensors(map_file(file), quote(file));
}

StoredTensors read_shards(const std::string& index) {
  const Json places = read_json(index)["weight_map"];
  std::map<std::string, StoredTensors> shards;
  StoredTensors tensors;
  for (const std::string& name : places.keys()) {
    const std::string shard = places[name].text();
    if (!shards.contains(shard))
      shards[shard] = read_shard(companion_file(index, shard, "the shard"));
    require(shards[shard].contains(name), "{} puts the tensor {} in {}, which does not have it",
            quote(index), quote(name), quote(shard));
    tensors.insert(shards[shard].extract(name));
  }
  return tensors;
}

}  // namespace

Json read_config(const std::string& folder) {
  const std::optional<std::string> file = find_file(folder, "config.json");
  require(file.has_value(), "{} is a folder without a config.json, and so no Hugging Face model",
          quote(folder));
  return read_json(*file);
}

StoredTensors read_tensors(const std::string& folder) {
  if (const auto file = find_file(folder, "model.safetensors")) return read_shard(*file);
  if (const auto file = find_file(folder, "model.safetensors.index.json"))
    return read_shards(*file);
  require(
      !find_file(folder, "pytorch_model.bin") && !find_file(folder, "pytorch_model.bin.index.json"),
      "{} has its weights only as pytorch_model.bin, which is a pickle: load them with "
      "transformers, whose save_pretrained writes model.safetensors",
      quote(folder));
  fail("{} has neither model.safetensors nor model.safetensors.index.json", quote(folder));
}

}  // namespace trivet::huggingface
