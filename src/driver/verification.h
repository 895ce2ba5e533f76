// Checking a compiled model's outputs, and finding where they go wrong.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/comparison.h"
#include "driver/layer_losses.h"
#include "ir/graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet {

struct VerifyOptions {
  /// Seeded ones by default.
  std::optional<NamedTensors> inputs;
  /// Some of the outputs, or values inside an ONNX model. By default, the interpreter's outputs, or
  /// the float model's if `precision` quantises.
  std::optional<NamedTensors> expected;
  Tolerance tolerance;
  RunOptions run;
};

struct Verification {
  enum class Reference : uint8_t { None, Expected, Interpreter, FloatModel };

  bool is_artifact = false;
  Reference reference = Reference::None;
  std::vector<Comparison> values;  ///< The model's outputs, and then any values inside it.
  std::optional<Source> node;      ///< The first that differs, of those that can be judged.
  bool only_when_fused = false;    ///< All is well if that node's result is stored.
  std::vector<LayerLoss>
      layers;  ///< Those that `precision` has quantised, against the float model.

  bool passed() const;
};

/// `source` is what `compile` takes, a model, or an artifact's path. Of the last two, all checksums
/// are checked, and one that is wrong is a ModelError; `options` may give them only an executor, a
/// device, and sizes for seeded inputs.
Verification verify_model(const std::string& source, const CompileOptions& options,
                          const VerifyOptions& check);
Verification verify_model(std::span<const std::byte> source, const CompileOptions& options,
                          const VerifyOptions& check);
Verification verify_model(const Model& source, const CompileOptions& options,
                          const VerifyOptions& check);
Verification verify_model(const Graph& source, const CompileOptions& options,
                          const VerifyOptions& check);

/// A report of several lines.
std::string to_text(const Verification& verification);

}  // namespace trivet
