#include "frontend/huggingface/folder.h"

#include <filesystem>

#include "frontend/companion.h"
#include "support/file.h"

namespace trivet::huggingface {
namespace {

namespace fs = std::filesystem;

/// A link that leads nowhere counts, so that opening it says what is wrong.
bool is_present(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(file, ignored));
}

std::string_view as_text(const SharedBytes& content) {
  return {reinterpret_cast<const char*>(content.bytes.data()), content.bytes.size()};
}

SharedBytes map_content(const std::string& file) {
  SharedBytes content = map_file(file);
  require(!as_text(content).starts_with("version https://git-lfs"),
          "{} is a Git LFS pointer, and not the file itself: fetch that with `git lfs pull`",
          quote(file));
  return content;
}

Json read_json(const std::string& file) { return {as_text(map_content(file)), quote(file)}; }

StoredTensors read_shard(const std::string& file) {
  return read_safetensors(map_content(file), quote(file));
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
  const fs::path file = fs::path(folder) / "config.json";
  require(is_present(file), "{} is a folder without a config.json, and so no Hugging Face model",
          quote(folder));
  return read_json(file);
}

StoredTensors read_tensors(const std::string& folder) {
  const fs::path root = folder;
  if (const fs::path file = root / "model.safetensors"; is_present(file)) return read_shard(file);
  if (const fs::path file = root / "model.safetensors.index.json"; is_present(file))
    return read_shards(file);
  require(
      !is_present(root / "pytorch_model.bin") && !is_present(root / "pytorch_model.bin.index.json"),
      "{} has its weights only as pytorch_model.bin, which is a pickle: load them with "
      "transformers, whose save_pretrained writes model.safetensors",
      quote(folder));
  fail("{} has neither model.safetensors nor model.safetensors.index.json", quote(folder));
}

}  // namespace trivet::huggingface
