// Trivet's C++ interface: compile, load, run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "trivet/generator.hpp"
#include "trivet/model.hpp"
#include "trivet/profile.hpp"

namespace trivet {

/// How the large weights are stored. The last two also round what those are multiplied by to int8.
enum class Precision : uint8_t {
  Own,  ///< As the model has them.
  FP32,
  FP16,
  BF16,
  INT8,
  INT4,
};

/// Inputs like those that the model will get. Give them in one of the three ways.
struct Calibration {
  /// Gives the inputs of one run, or nothing after the last. A lone input needs no name.
  std::function<std::optional<NamedTensors>()> next;
  /// An array for each input, with all its samples along the first axis.
  NamedTensors stacked;
  /// An .npz file of such arrays.
  std::string file;
  /// Called after each sample, with how many are done and how many there are, or 0 if not known.
  std::function<void(int64_t, int64_t)> progress;
};

struct CompileOptions {
  /// Fixes or frees the sizes of inputs.
  std::map<std::string, std::vector<Size>> shapes;
  /// Fixes named sizes.
  SizeValues dims;
  /// Input types, for sources that store none.
  std::map<std::string, DType> dtypes;
  /// Replaces weights, or binds inputs to values.
  NamedTensors params;
  /// Weights that stay inputs, to be fed at run time.
  std::vector<std::string> keep_inputs;
  /// Inputs that a stream feeds from these outputs of the run before. A `*` stands for the same
  /// text in both names. Each starts as its value in `params`, or else as zeros or empty.
  std::map<std::string, std::string> state;
  /// Choices that a zoo network or a Hugging Face folder leaves open, such as its head.
  std::map<std::string, std::string> model_options;
  /// "cpu" (this machine), "cpu:sse", "cpu:avx2", "cpu:avx512", "cpu:neon" or "cpu:<LLVM name>";
  /// "cuda" (the GPU that `device` names), or such as "cuda:sm_90". Several, with commas
  /// between them, give one artifact, of which `load` picks the best that runs.
  std::string target = "cpu";
  /// 0 to 3.
  int opt_level = 3;
  Precision precision = Precision::Own;
  /// With `Precision::INT8`, the ranges of convolutions' inputs are fixed from these.
  std::optional<Calibration> calibration;
  /// Allows cheaper forms of exp, erf, tanh and their kin, with errors up to 1e-4, and lets a CPU
  /// take denormal numbers for 0.
  bool fast_math = false;
  Executor executor = Executor::Auto;
  /// As in `LoadOptions`.
  std::string device;
  /// Whether an artifact of the same graph, options and target is taken in place of compiling.
  bool cache = true;
  /// A folder that keeps such artifacts for other processes. By default, `TRIVET_CACHE_DIR`.
  std::string cache_dir;
  /// Polled often, on the calling thread. Whatever it throws ends the compile.
  std::function<void()> poll;
};

/// Compiles an ONNX file, MXNet's `-symbol.json`, a Hugging Face folder, a file of Trivet's text
/// IR, or "zoo:NAME".
Model compile(const std::string& source, const CompileOptions& options = {});

/// Compiles the content of such a file.
Model compile(std::span<const std::byte> source, const CompileOptions& options = {});

/// The names that may follow "zoo:".
std::vector<std::string> zoo_names();

std::string version();

}  // namespace trivet
