#include "kernels/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstring>
#include <cwchar>
#include <set>

#include "backend/cpu/backend.h"
#include "backend/cuda/backend.h"
#include "driver/backends.h"
#include "driver/compile.h"
#include "ir/graph/rewrite.h"
#include "ir/reference/interpreter.h"
#include "platform/cpu.h"
#include "platform/denormals.h"
#include "runtime/cpu/cpu_model.h"
#include "runtime/exec/executable.h"
#include "runtime/exec/interpreter.h"
#include "runtime/exec/run.h"

namespace trivet::test {
namespace {

/// One way to run a program. They must all give the same bits.
struct Trial {
  bool guard_at_end;
  int64_t tasks_per_call;  ///< The ranges run last to first.
  wchar_t poison;          ///< A NaN, as a float and as half of a double.
};

constexpr std::array<Trial, 3> trials{
    {{true, max_dim, -1}, {false, 1, 0x7ff77ff7}, {true, 3, 0x7ffa7ffa}}};

/// Poisoned memory between two guard pages, flush against one of them.
class GuardedBuffer {
 public:
  GuardedBuffer(int64_t bytes, const Trial& trial)
      : bytes_(bytes), usable_(round_up(bytes, page)), poison_(trial.poison) {
    const int64_t mapped = usable_ + 2 * page;
    void* start = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    mapping_.reset(static_cast<std::byte*>(start), [mapped](void* p) { munmap(p, mapped); });
    data_ = first_page() + (trial.guard_at_end ? usable_ - bytes : 0);
    protect(PROT_READ | PROT_WRITE);
    poison();
  }

  /// A read-only copy.
  GuardedBuffer(const void* source, int64_t bytes, const Trial& trial)
      : GuardedBuffer(bytes, trial) {
    std::memcpy(data_, source, bytes);
    protect(PROT_READ);
  }

  void poison() const {
    std::wmemset(reinterpret_cast<wchar_t*>(first_page()), poison_, usable_ / sizeof(wchar_t));
  }
  void protect(int access) const {
    invariant(mprotect(first_page(), usable_, access) == 0, "mprotect failed");
  }
  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }

 private:
  static inline const int64_t page = getpagesize();
  std::byte* first_page() const { return mapping_.get() + page; }

  int64_t bytes_;
  int64_t usable_;
  wchar_t poison_;
  std::shared_ptr<std::byte> mapping_;
  std::byte* data_;
};

/// The kernel's status, or nothing if it faults. Kernels own nothing, so one can be abandoned.
std::optional<int32_t> call_guarded(KernelFunction kernel, const KernelArgs& args) {
  static sigjmp_buf escape;
  const FlushDenormals flush;
  const auto before = std::signal(SIGSEGV, [](int) { siglongjmp(escape, 1); });
  std::optional<int32_t> status;
  if (sigsetjmp(escape, 1) == 0) status = kernel(&args);
  std::signal(SIGSEGV, before);
  return status;
}

class GuardedMachine final : public runtime::Machine {
 public:
  GuardedMachine(const runtime::Executable& executable, const Trial& trial)
      : executable_(executable), program_(executable.program()), trial_(trial) {
    for (BufferRegister i = 0; i < program_.buffers.size(); ++i) {
      const Buffer& buffer = program_.buffers[i];
      if (buffer.kind != Buffer::Kind::Weight) continue;
      buffers_.try_emplace(i, executable.weights().data() + buffer.offset, buffer.bytes, trial);
    }
  }

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) {
    Ints symbols(program_.symbol_count);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Port& port = program_.inputs.at(i);
      buffers_.try_emplace(port.buffer, inputs[i].data(), inputs[i].bytes(), trial_);
      for (size_t axis = 0; axis < port.shape.size(); ++axis) {
        if (port.shape[axis] < symbols.size()) symbols[port.shape[axis]] = inputs[i].shape()[axis];
      }
    }
    const Ints sizes = runtime::interpret(program_, symbols, *this);
    std::vector<Tensor> outputs;
    for (const Port& port : program_.outputs) {
      Ints shape;
      for (const DimRegister size : port.shape) shape.push_back(sizes[size]);
      const auto buffer = std::make_shared<GuardedBuffer>(buffers_.at(port.buffer));
      outputs.emplace_back(port.dtype, shape, buffer->data(), buffer);
    }
    return outputs;
  }

  void allocate(BufferRegister buffer, int64_t bytes) override {
    buffers_.try_emplace(buffer, bytes, trial_);
    unshared_.insert(buffer);
    unwritten_.insert(buffer);
  }
  void release(BufferRegister buffer) override { buffers_.erase(buffer); }
  const void* element(BufferRegister buffer, int64_t position, int64_t bytes) override {
    return buffers_.at(buffer).data() + (position * bytes);
  }
  void poll() override {}

  void share(BufferRegister buffer, BufferRegister from) override {
    buffers_.try_emplace(buffer, buffers_.at(from));
    unshared_.erase(from);
  }

  void append(BufferRegister buffer, BufferRegister from, int64_t bytes) override {
    GuardedBuffer& before = buffers_.at(buffer);
    const GuardedBuffer after(before.bytes() + bytes, trial_);
    invariant(bytes <= buffers_.at(from).bytes(), "the program appends more than there is");
    std::copy_n(buffers_.at(from).data(), bytes,
                std::copy_n(before.data(), before.bytes(), after.data()));
    before = after;
  }

  void launch(const runtime::Step& step) override {
    const auto& model = dynamic_cast<const runtime::CpuModel&>(executable_.loaded());
    const Launch& launch = *step.launch;
    std::vector<void*> pointers;
    for (const BufferRegister i : launch.buffers) pointers.push_back(buffers_.at(i).data());
    // The parts of a concat in place are written by one launch each.
    if (unshared_.contains(launch.buffers.back()))
      buffers_.at(launch.buffers.back()).protect(PROT_READ | PROT_WRITE);
    const GuardedBuffer scratch(round_up(step.scratch_bytes, cache_line), trial_);
    for (int64_t end = step.tasks, calls = 0; end > 0; end -= trial_.tasks_per_call) {
      const int64_t count = std::min(end, trial_.tasks_per_call);
      IndexFault fault{};
      // Two calls in three find the scratch memory as the one before left it.
      const int64_t previous = calls++ % 3 == 0 ? -1 : end + trial_.tasks_per_call - 1;
      if (previous < 0) scratch.poison();
      const std::optional<int32_t> status = call_guarded(
          model.kernels[launch.kernel], {pointers.data(), step.sizes.data(), end - count, count,
                                         scratch.data(), nullptr, &fault, previous});
      require<InternalError>(status.has_value(), "{} strays {} a buffer",
                             program_.kernels[launch.kernel],
                             trial_.guard_at_end ? "past the end of" : "before the start of");
      if (status != 0) runtime::fail_index(launch, *status, fault);
    }
    // This may be the start of a running maximum, which a later launch raises.
    if (launch.buffers.size() == 1 && buffers_.at(launch.buffers[0]).bytes() <= 8) return;
    buffers_.at(launch.buffers.back()).protect(PROT_READ);
    for (const BufferRegister side_result : std::exchange(unwritten_, {})) {
      if (std::ranges::count(launch.buffers, side_result) > 0)
        buffers_.at(side_result).protect(PROT_READ);
    }
  }

 private:
  const runtime::Executable& executable_;
  const Program& program_;
  const Trial& trial_;
  std::map<BufferRegister, GuardedBuffer> buffers_;
  std::set<BufferRegister> unshared_;
  std::set<BufferRegister> unwritten_;  ///< Allocated since the last launch.
};

/// Each input and output has an allocation of its own, which the mock guards.
std::vector<Tensor> run_on_gpu(const Model& model, std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors) tensor = to_device(tensor, model.info().device);
  tensors = model.run(tensors);
  for (Tensor& tensor : tensors) tensor = to_device(tensor, {});
  return tensors;
}

/// Whether a case must get the kernel template that it names. A GPU shares only some with a CPU.
bool is_expected(const std::string& kernel, int level) {
  const std::set<std::string> shared{"elementwise", "reduce", "sort",     "scan",
                                     "scatter",     "gemm",   "attention"};
  if (tests_a_gpu() && !shared.contains(kernel)) return false;
  if (kernel == integer_gemm_name) return level >= 2;
  return level > 0 || (kernel != "attention" && kernel != "winograd");
}

Compiled compile(const Net& net, const Backend& backend, int level, const Options& options) {
  Compiled compiled(net.graph, backend, level, options.precision);
  EXPECT_TRUE(!is_expected(options.kernel, level) || compiled.uses(options.kernel) ||
              compiled.uses("empty"))
      << "no kernel for " << backend.target().name << " at level " << level << " is a "
      << options.kernel;
  return compiled;
}

/// All the points, or with TRIVET_TEST_SAMPLE set, at most `count` of them, evenly spread.
std::vector<Ints> sample(const std::vector<Ints>& points, size_t count) {
  if (std::getenv("TRIVET_TEST_SAMPLE") == nullptr || points.size() <= count) return points;
  std::vector<Ints> chosen;
  for (size_t i = 1; i <= count; ++i) chosen.push_back(points[i * points.size() / count - 1]);
  return chosen;
}

/// Stops at the first that is wrong, since the others would mostly repeat it.
bool all_agree(Net& net, const std::vector<Compiled>& variants, const Bindings& sizes,
               const Ints& point, const Options& options) {
  const std::vector<Tensor> inputs = net.sample_inputs(sizes);
  const std::vector<Tensor> expected = interpret(net.graph, inputs);
  return std::ranges::all_of(variants, [&](const Compiled& compiled) {
    const testing::AssertionResult result = compiled.gives(inputs, expected, options.tolerance);
    EXPECT_TRUE(result) << "at the sizes " << to_text(to_dims(point)) << " of "
                        << to_text(net.graph, {.sources = false, .max_elements = 1});
    return static_cast<bool>(result);
  });
}

std::vector<Cpu> cpus(const std::vector<std::string>& names) {
  std::vector<Cpu> list;
  for (const std::string& name : names) list.push_back(find_cpu(name).value());
  return list;
}

/// The schedule is the back end's own. Where this machine lacks its instructions, LLVM expresses it
/// in those that it has.
SharedBytes runnable_artifact(const Graph& graph, const Backend& backend,
                              const Settings& settings) {
  std::vector<Scheduled> scheduled = run_pipelines(remove_dead_nodes(graph), backend, settings);
  if (tests_a_gpu() || backend.runs_on({})) return make_artifact(std::move(scheduled), backend);
  Cpu host = find_cpu("cpu").value();
  host.llvm_tuning = "generic";
  return make_artifact(std::move(scheduled), *cpu::make_backend(host));
}

}  // namespace

const std::vector<Cpu>& instruction_sets() {
  static const std::vector<Cpu> all = cpus({"cpu:sse", "cpu:avx2", "cpu:avx512", "cpu:neon"});
  return all;
}

const std::vector<Cpu>& dot_product_sets() {
  static const std::vector<Cpu> all =
      cpus({"cpu:avxvnni", "cpu:avx512vnni", "cpu:zen4", "cpu:dotprod"});
  return all;
}

Backends backends(int64_t l2_bytes, bool with_dot_products) {
  if (const char* name = std::getenv("TRIVET_TEST_TARGET")) return make_backends({.target = name});
  std::vector<Cpu> targets = instruction_sets();
  if (with_dot_products)
    targets.insert(targets.end(), dot_product_sets().begin(), dot_product_sets().end());
  Backends all;
  for (Cpu target : targets) {
    if (l2_bytes != 0) target.l2_bytes = l2_bytes;
    all.push_back(cpu::make_backend(target));
  }
  return all;
}

bool tests_a_gpu() { return backends()[0]->target().architecture == cuda::architecture; }

static Backends backends_for(const Options& options) {
  if (options.multiprocessors == 0 || !tests_a_gpu())
    return backends(options.l2_bytes, options.multiplies_codes);
  Gpu gpu = cuda::resolve_target(std::getenv("TRIVET_TEST_TARGET"), "");
  gpu.multiprocessors = options.multiprocessors;
  Backends all;
  all.push_back(cuda::make_backend(gpu));
  return all;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

Compiled::Compiled(const Graph& graph, const Backend& backend, int level, Precision precision)
    : name_(fmt::format("{} at level {}", backend.target().name, level)),
      executable_(std::make_shared<runtime::Executable>(
          runnable_artifact(graph, backend, {level, precision}))) {
  if (tests_a_gpu()) {
    on_gpu_ = model(Executor::Auto);
  } else {
    executable_->prepare();
  }
}

std::vector<Tensor> Compiled::run(const std::vector<Tensor>& inputs) const {
  const auto attempt = [&](const Trial& trial) {
    return on_gpu_ ? run_on_gpu(*on_gpu_, inputs) : GuardedMachine(*executable_, trial).run(inputs);
  };
  std::vector<Tensor> outputs = attempt(trials[0]);
  for (const Trial& trial : std::span(trials).subspan(1)) {
    require<InternalError>(
        std::ranges::equal(attempt(trial), outputs, same_bits),
        "the result depends on how the tasks are cut, or on memory that was never written");
  }
  return outputs;
}

testing::AssertionResult Compiled::gives(const std::vector<Tensor>& inputs,
                                         const std::vector<Tensor>& expected,
                                         double tolerance) const try {
  const std::vector<Tensor> outputs = run(inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    testing::AssertionResult result = agree(outputs.at(i), expected[i], tolerance);
    if (!result) return result << ", in output " << i << " on " << name_;
  }
  return testing::AssertionSuccess();
} catch (const Error& error) {
  return testing::AssertionFailure() << error.what() << ", on " << name_;
}

Model Compiled::model(Executor executor) const { return load(executable_->bytes(), {executor}); }

bool Compiled::uses(const std::string& kernel) const {
  return std::ranges::any_of(executable_->program().kernels,
                             [&](const std::string& name) { return name.starts_with(kernel); });
}

Value Net::add_input(const TensorType& type, Sampler sampler) {
  samplers_.push_back(std::move(sampler));
  return graph.input(fmt::format("x{}", graph.inputs().size()), type);
}

Value Net::input(const Dims& shape, DType type) {
  return add_input({type, shape}, [=](Random& random, const Bindings& sizes) {
    return random.tensor(type, shape_at(shape, sizes));
  });
}

Value Net::input(const Tensor& value) {
  return add_input({value.dtype(), to_dims(value.shape())},
                   [=](Random&, const Bindings&) { return value; });
}

Value Net::indices(const Dims& shape, const Dim& extent, DType type) {
  return add_input({type, shape}, [=](Random& random, const Bindings& sizes) {
    Tensor result(type, shape_at(shape, sizes));
    const int64_t length = evaluate(extent, sizes);
    for (int64_t i = 0; i < result.size(); ++i) {
      write_element(result, i, make_integer(type, random.between(-length, length - 1)));
    }
    return result;
  });
}

Value Net::weights(const Dims& shape, DType type) {
  return ops::constant(graph, random_.tensor(type, shape_at(shape, {})));
}

void Net::output(Value value) { graph.output(fmt::format("y{}", graph.outputs().size()), value); }

std::vector<Tensor> Net::sample_inputs(const Bindings& sizes) {
  std::vector<Tensor> inputs;
  for (const Sampler& sampler : samplers_) inputs.push_back(sampler(random_, sizes));
  return inputs;
}

void check_symbolic(const Case& build, const std::vector<Ints>& points, const Options& options) {
  Dims symbols;
  while (symbols.size() < points.at(0).size()) {
    symbols.push_back(Dim::symbol(fmt::format("s{}", symbols.size())));
  }
  Net net;
  net.output(build(net, symbols));
  std::vector<Compiled> variants;
  for (const auto& backend : backends_for(options)) {
    for (const int level : {0, 3}) variants.push_back(compile(net, *backend, level, options));
  }
  for (const Ints& point : sample(points, 7)) {
    if (!all_agree(net, variants, pair_up(symbols, to_dims(point)), point, options)) return;
  }
}

void check_static(const Case& build, const std::vector<Ints>& points, const Options& options) {
  const std::vector<Ints> chosen = sample(points, 2);
  const Backends all = backends_for(options);
  for (size_t i = 0; i < chosen.size(); ++i) {
    Net net;
    net.output(build(net, to_dims(chosen[i])));
    std::vector variants{compile(net, *all[i % all.size()], 0, options)};
    for (const auto& backend : all) variants.push_back(compile(net, *backend, 3, options));
    if (!all_agree(net, variants, {}, chosen[i], options)) return;
  }
}

std::vector<Ints> grid(const std::vector<Ints>& axes) {
  std::vector<Ints> points{{}};
  for (const Ints& axis : axes) {
    std::vector<Ints> longer;
    for (const Ints& point : points) {
      for (const int64_t value : axis) longer.emplace_back(point).push_back(value);
    }
    points = std::move(longer);
  }
  return points;
}

Ints around(const Ints& edges) {
  std::set<int64_t> sizes{0, 1};
  for (const int64_t edge : edges) sizes.insert({edge - 1, edge, edge + 1});
  return {sizes.begin(), sizes.end()};
}

Ints around_vectors(const Ints& multiples) {
  Ints edges;
  for (const Cpu& target : instruction_sets()) {
    for (const int64_t multiple : multiples) edges.push_back(multiple * target.lanes());
  }
  return around(edges);
}

}  // namespace trivet::test
