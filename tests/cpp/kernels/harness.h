// Runs generated code where any stray access faults, and compares it with the interpreter.
#pragma once

#include "compiler/helpers.h"
#include "driver/backends.h"
#include "target/cpu.h"
#include "trivet/model.hpp"

namespace trivet::runtime {
class Executable;
}

namespace trivet::test {

/// Every instruction set. One that this machine lacks keeps its lanes, registers and caches, and so
/// its schedules, but has LLVM express them in the host's instructions.
const std::vector<Cpu>& instruction_sets();

/// Those that differ from one of these only in how they multiply integers.
const std::vector<Cpu>& dot_product_sets();

/// Their back ends, or else that of the GPU that TRIVET_TEST_TARGET names, such as "cuda". If
/// `l2_bytes` is given, it replaces each CPU's own.
Backends backends(int64_t l2_bytes = 0, bool with_dot_products = false);

bool tests_a_gpu();

template <bool gpu>
class OnlyOn : public testing::Test {
  void SetUp() override {
    if (tests_a_gpu() != gpu) GTEST_SKIP() << "for another kind of target";
  }
};
using OnCpu = OnlyOn<false>;
using OnGpu = OnlyOn<true>;

/// Whether two tensors have one shape and the very same bytes.
bool same_bits(const Tensor& a, const Tensor& b);

/// A graph as machine code.
class Compiled {
 public:
  Compiled(const Graph& graph, const Backend& backend, int level,
           Precision precision = Precision::Own);

  /// Runs three times, with the tasks cut into ranges in three ways. Each buffer lies against a
  /// guard page, now at its end and now at its start, and what is writable starts as NaNs. Throws
  /// if a kernel faults or the runs differ in a bit, and throws InputError as the runtime would.
  /// Code for a GPU runs in the runtime itself, and the emulator varies the order of its threads.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;

  testing::AssertionResult gives(const std::vector<Tensor>& inputs,
                                 const std::vector<Tensor>& expected, double tolerance) const;

  /// The same code, as users run it.
  Model model(Executor executor) const;

  /// Whether some kernel was made by this kernel template.
  bool uses(const std::string& kernel) const;

 private:
  std::string name_;
  std::shared_ptr<const runtime::Executable> executable_;
  std::optional<Model> on_gpu_;
};

/// A graph under construction, which knows how to make up its own inputs.
class Net {
 public:
  Value input(const Dims& shape, DType type = DType::F32);
  /// An input that is always given `value`.
  Value input(const Tensor& value);
  /// An input of valid indices into an axis of `extent`, negative ones included.
  Value indices(const Dims& shape, const Dim& extent, DType type = DType::I64);
  Value weights(const Dims& shape, DType type = DType::F32);
  void output(Value value);

  std::vector<Tensor> sample_inputs(const Bindings& sizes = {});

  Graph graph;

 private:
  using Sampler = std::function<Tensor(Random&, const Bindings&)>;
  Value add_input(const TensorType& type, Sampler sampler);

  Random random_;
  std::vector<Sampler> samplers_;
};

/// Enough for float32 to sum a few thousand terms in any order, and far less than one term.
inline constexpr double rounding = 5e-5;

struct Options {
  std::string kernel;  ///< If given, it must make one of the kernels.
  double tolerance = rounding;
  int64_t l2_bytes = 0;           ///< If given, it replaces each target's own.
  bool multiplies_codes = false;  ///< Then the `dot_product_sets` are tested too.
  Precision precision = Precision::Own;
  /// If given, a GPU is planned for as if it had so few, so that small shapes get large tiles.
  int multiprocessors = 0;
};

/// Builds a case from its sizes, and returns its last output.
using Case = std::function<Value(Net& net, const Dims& sizes)>;

/// Compiles once for every target at levels 0 and 3, with symbolic sizes, and runs at each point.
void check_symbolic(const Case& build, const std::vector<Ints>& points,
                    const Options& options = {});

/// Compiles anew for each point: for every target at level 3, and for each in turn at level 0.
void check_static(const Case& build, const std::vector<Ints>& points = {{}},
                  const Options& options = {});

/// Every way to take one value from each list.
std::vector<Ints> grid(const std::vector<Ints>& axes);

/// 0, 1, and the sizes within one of each of `edges`.
Ints around(const Ints& edges);

/// The sizes around these multiples of every instruction set's vector.
Ints around_vectors(const Ints& multiples = {1, 2});

}  // namespace trivet::test
