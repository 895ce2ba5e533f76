// A model's inputs and outputs, as users see them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/program.h"
#include "trivet/model.hpp"

namespace trivet::runtime {

TensorInfo port_info(const Program& program, const Port& port);

/// The named dims in these shapes, once each, in the order that they appear.
std::vector<std::string> symbol_names(const std::vector<TensorInfo>& tensors);

/// Such as "float32[batch,512]".
std::string type_text(const TensorInfo& info);
std::string type_text(const Tensor& tensor);

/// Escaped as `quote` does it, but without the quotes.
std::string printable(std::string_view name);

}  // namespace trivet::runtime
