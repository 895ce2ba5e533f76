#include "frontend/huggingface/weights.h"

#include <cstring>

#include "support/error.h"

namespace trivet::huggingface {
namespace {

bool are_equal(const StoredTensor& a, const StoredTensor& b) {
  return a.type == b.type && a.shape == b.shape && a.data.bytes.size() == b.data.bytes.size() &&
         std::memcmp(a.data.bytes.data(), b.data.bytes.data(), a.data.bytes.size()) == 0;
}

}  // namespace

CheckpointWeights::CheckpointWeights(const StoredTensors& tensors, std::string prefix)
    : prefix_(std::move(prefix)) {
  add(tensors, "");
}

void CheckpointWeights::add(const StoredTensors& tensors, const std::string& scope) {
  for (const auto& [name, tensor] : tensors) {
    const auto [known, is_new] = tensors_.emplace(key(scope + name), tensor);
    require(is_new || are_equal(known->second, tensor),
            "the tensors {} and {} are one parameter, but differ", quote(known->second.name),
            quote(name));
  }
}

std::string CheckpointWeights::key(std::string name) const {
  if (name.starts_with(prefix_)) name.erase(0, prefix_.size());
  // The first checkpoints were converted from TensorFlow, and kept these two of its names.
  if (name.ends_with("LayerNorm.gamma")) return name.substr(0, name.rfind('.')) + ".weight";
  if (name.ends_with("LayerNorm.beta")) return name.substr(0, name.rfind('.')) + ".bias";
  return name;
}

Constant CheckpointWeights::read(const std::string& name, const std::vector<int64_t>& shape) const {
  require(has(name), "the folder has no tensor {}", quote(name));
  const StoredTensor& tensor = tensors_.at(key(name));
  require(tensor.shape == shape, "tensor {} has the shape [{}], where config.json implies [{}]",
          quote(tensor.name), fmt::join(tensor.shape, ","), fmt::join(shape, ","));
  return Constant(tensor.floats());
}

bool CheckpointWeights::tie(const std::string& name, const std::string& source) {
  if (!has(name)) return true;
  const StoredTensor& own = tensors_.at(key(name));
  const auto [shared, was_missing] = tensors_.emplace(key(source), own);
  return was_missing || are_equal(shared->second, own);
}

}  // namespace trivet::huggingface
