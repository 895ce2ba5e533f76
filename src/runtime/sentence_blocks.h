// A packed batch runs as blocks of whole sentences, whose rows stay in cache through a layer
// however large the batch is. Where the blocks can be shared out evenly, each thread takes its own
// through the whole model, so that no thread waits for another, or reads what another has written.
#pragma once

#include <optional>

#include "runtime/model_core.h"

namespace trivet::runtime {

/// Null unless the model is packed, and its batch is worth more than one block.
std::optional<std::vector<Tensor>> run_in_blocks(const Model::Core& core,
                                                 const std::vector<Tensor>& inputs,
                                                 const RunOptions& options);

}  // namespace trivet::runtime
