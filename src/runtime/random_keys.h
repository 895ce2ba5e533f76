#pragma once

#include <atomic>
#include <optional>

#include "format/random_key.h"
#include "trivet/model.hpp"

namespace trivet {

/// The key as the tensor that a model takes.
Tensor to_tensor(const RandomKey& key);

/// Gives each run of a model with random operators its key. Threads may ask at once.
class Model::RandomKeys {
 public:
  explicit RandomKeys(std::optional<uint64_t> seed = {}) : seed_(seed) {}

  RandomKey next();

 private:
  std::optional<uint64_t> seed_;
  std::atomic<uint64_t> runs_ = 0;
};

}  // namespace trivet
