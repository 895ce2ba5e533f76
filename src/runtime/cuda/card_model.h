// What a model has on its card, for all its runs to share.
#pragma once

#include <memory>
#include <vector>

#include "runtime/cuda/card_memory.h"
#include "runtime/cuda/launches.h"
#include "runtime/exec/executable.h"

namespace trivet::runtime {

struct CardModel {
  /// Loads the kernels and uploads the weights.
  explicit CardModel(const Executable& executable);

  const Card& card;
  std::shared_ptr<CardMemory> memory = std::make_shared<CardMemory>(card);
  std::vector<CardKernel> kernels;
  std::shared_ptr<std::byte> weights;
};

}  // namespace trivet::runtime
