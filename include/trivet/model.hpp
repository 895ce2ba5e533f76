// Loading and running compiled models. All of this is in libtrivet_runtime, which has no compiler.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "trivet/error.hpp"
#include "trivet/tensor.hpp"

namespace trivet {

/// The length of an axis: a number, or the name of a size that is known when the model runs.
using Size = std::variant<int64_t, std::string>;

/// Values for named sizes.
using SizeValues = std::map<std::string, int64_t>;

using NamedTensors = std::map<std::string, Tensor>;

/// An input or an output of a model.
struct TensorInfo {
  std::string name;
  DType dtype = DType::F32;
  std::vector<Size> shape;
};

enum class Executor : uint8_t {
  Auto,   ///< The graph executor, unless the model needs the VM, or its state grows.
  Graph,  ///< Plans once per input shape, then replays the launches on one arena.
  VM,     ///< Interprets the program on every run.
};

struct LoadOptions {
  Executor executor = Executor::Auto;
  /// The GPU that runs a model for CUDA, such as "cuda:1". By default it is the first.
  std::string device;
};

struct RunOptions {
  /// Polled between kernels, on the calling thread. Whatever it throws ends the run.
  std::function<void()> poll;
  /// The `cudaStream_t` in which inputs on a GPU become ready.
  void* stream = nullptr;
};

struct BenchmarkOptions {
  int number = 1;  ///< The least runs per repeat; it grows until a repeat takes `min_repeat_ms`.
  int repeat = 10;
  double min_repeat_ms = 100;
  int warmup = 3;
  RunOptions run;
};

/// Times are in seconds per run.
struct BenchmarkResult {
  std::vector<double> results;  ///< One per repeat.
  double mean = 0;
  double median = 0;
  double min = 0;
  double std = 0;
  int64_t peak_memory = 0;         ///< The process's peak resident bytes during the benchmark.
  int64_t peak_device_memory = 0;  ///< The most that the model held on its GPU, in bytes.
};

/// What one run needs, at given sizes.
struct Cost {
  int64_t flops = 0;
  int64_t arena_bytes = 0;  ///< Intermediate values, and the threads' scratch memory.
};

/// What a model was compiled from, and for.
struct ModelInfo {
  std::string target;  ///< The one of `targets` that was picked for this machine.
  std::vector<std::string> cpu_features;
  std::map<std::string, int64_t> operators;  ///< The source's operators, with their counts.
  int64_t kernels = 0;
  int64_t launches = 0;
  int64_t weight_bytes = 0;
  std::string needs_vm;  ///< Why the graph executor cannot run the model. Empty if it can.
  Device device;         ///< Where it runs.
  std::vector<std::string> targets;  ///< All that the artifact has code for.
  std::string entry;
  std::vector<std::string> entries;  ///< All the artifact's entry points.
};

struct Profile;  // In trivet/profile.hpp.
class Stream;

/// A compiled model. It is immutable: copies share it, and threads may run it at once.
class Model {
 public:
  struct Core;
  class RandomKeys;
  explicit Model(std::shared_ptr<const Core> core);

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// What a stream keeps between runs. These are neither among the inputs nor among the outputs.
  const std::vector<TensorInfo>& states() const;
  ModelInfo info() const;
  /// What the artifact holds besides code and weights, by name, such as a tokenizer.
  const std::map<std::string, std::string>& metadata() const;

  /// Another entry point of the same artifact, over the same weights.
  Model entry(const std::string& name) const;

  /// Does now what the first run would: loads the code, and checks the weights. Throws DeviceError
  /// if this machine can run none of the model's targets, and ModelError if a weight is damaged.
  void prepare() const;

  /// Takes tensors in the order of `inputs()`, and returns new ones in the order of `outputs()`.
  /// A bool or an integer is converted where no value changes, and a wider float is rounded if it
  /// stays finite. The outputs lie on the model's GPU if any input does, and else on the host.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const RunOptions& options = {}) const;

  /// A model that has state runs only in one of these.
  Stream stream() const;

  /// Puts named tensors in the order of `inputs()`. A missing or unknown name is an InputError.
  std::vector<Tensor> order_inputs(const NamedTensors& inputs) const;

  /// Seeded inputs that the model accepts. Every named size needs a value in `dims`.
  std::vector<Tensor> sample_inputs(const SizeValues& dims = {}) const;

  /// Where the cost depends on the data, this runs the model on `sample_inputs(dims)`.
  Cost cost(const SizeValues& dims = {}) const;

  BenchmarkResult benchmark(const std::vector<Tensor>& inputs,
                            const BenchmarkOptions& options = {}) const;

  /// Times each kernel, within whole runs of the model.
  Profile profile(const std::vector<Tensor>& inputs, const RunOptions& options = {}) const;

  /// The stored weights, as the compiler transformed them. Their names are generated, and tell
  /// which code they belong to. They share the model's memory, and must not be written to.
  NamedTensors constants() const;

  /// A model with the same code, and with these in place of the constants of the same names.
  Model with_constants(const NamedTensors& constants) const;

  /// A model that holds no weights, and cannot run until `with_constants` has given it all of them.
  Model without_constants() const;

  /// Random operators draw fresh numbers in each run. This is the same model, at the start of the
  /// sequence of runs that `seed` decides. Its copies share their place in that sequence.
  Model with_seed(uint64_t seed) const;

  /// Writes the artifact whole, or not at all.
  void save(const std::string& path) const;

  /// The artifact, as `save` writes it. The bytes live as long as the model.
  std::span<const std::byte> bytes() const;

 private:
  friend class Stream;
  friend class Generator;

  std::shared_ptr<const Core> core_;
  std::shared_ptr<RandomKeys> keys_;
};

/// A model with one state, which each run passes on to the next. A model may have many streams, on
/// any threads, but one stream serves one thread at a time.
class Stream {
 public:
  explicit Stream(Model model);
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  const Model& model() const { return model_; }

  /// As `Model::run`. A run that fails leaves the state as it was, unless it had begun to overwrite
  /// it. Then later runs throw an InputError that says so, until the stream is reset.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const RunOptions& options = {});

  /// Goes back to the first state, and frees the memory.
  void reset();

 private:
  struct Core;

  Model model_;
  std::unique_ptr<Core> core_;
};

/// Opens an artifact; never compiles. An artifact holds machine code: load only those you trust.
Model load(const std::string& path, const LoadOptions& options = {});

/// Loads a copy of an artifact's bytes.
Model load(std::span<const std::byte> artifact, const LoadOptions& options = {});

/// A copy of `tensor` on another device, or the tensor itself if it lies there.
Tensor to_device(const Tensor& tensor, Device device);

/// Sizes the process's one thread pool. The calling thread counts as one.
void set_num_threads(int count);
int get_num_threads();

}  // namespace trivet
