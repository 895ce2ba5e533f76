// The engine that enqueues its work on a CUDA stream, and a whole plan as one CUDA graph.
#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <list>
#include <thread>
#include <utility>

#include "runtime/cuda/gpu_model.h"
#include "runtime/cuda/stopwatch.h"
#include "runtime/exec/graph_executor.h"
#include "runtime/exec/inputs.h"
#include "runtime/exec/run_log.h"
#include "support/error.h"

namespace trivet::runtime {
namespace {

using cu::driver;

constexpr uintptr_t input_alignment = 16;
constexpr int64_t counter_bytes = cuda::counter_count * sizeof(uint32_t);

/// A fault's site is the launch's position among the instructions, above its check's number.
constexpr int check_bits = 32;

/// The host takes longer to enqueue a small kernel than the GPU to run it. So while profiling,
/// the stream is held up until this many are queued, at 10 microseconds each.
constexpr size_t profiled_batch = 200;
void hold_up(void* /*unused*/) { std::this_thread::sleep_for(std::chrono::milliseconds(2)); }

/// Where the GPU leaves word for the host, in pinned memory.
struct Mailbox {
  cuda::Fault fault;
  uint64_t element;
};

/// A tensor's way between the host and the GPU. Its addresses stay, and so can a graph's.
struct Passage {
  Arena pinned;
  Arena on_gpu;
};

/// A plan as a graph, and the addresses that the graph was last given.
struct Recording {
  std::weak_ptr<const Plan> plan;
  LaunchGraph graph;
  std::vector<void*> buffers;
  std::byte* scratch = nullptr;
};

class GpuEngine final : public Engine {
 public:
  explicit GpuEngine(const GpuModel& model);

  const std::byte* weights() const override { return model_.weights.get(); }

  Allocator allocator() override {
    return {[this](int64_t bytes) { return allocate(bytes); }, gpu_alignment};
  }

  std::vector<Tensor> perform(Run& run, const std::vector<Tensor>& inputs,
                              const Execute& execute) override;

  std::shared_ptr<std::byte> allocate_output(int64_t bytes) override;

  void extend(std::shared_ptr<std::byte>& memory, int64_t from_bytes, int64_t bytes) override;
  void copy(void* to, const void* from, int64_t bytes) override {
    if (bytes > 0) driver().copy(to, from, bytes, stream_);
  }

  const void* read(const void* from, int64_t bytes) override {
    copy(&mailbox().element, from, bytes);
    wait();
    return &mailbox().element;
  }

  void launch(Run& run, const Step& step, Scratch scratch) override;
  void launch_all(Run& run, const std::shared_ptr<const Plan>& plan, Scratch scratch) override;

 private:
  Mailbox& mailbox() const { return *reinterpret_cast<Mailbox*>(mailbox_.get()); }

  std::shared_ptr<std::byte> allocate(int64_t bytes);
  std::vector<Tensor> fetch_unconverted(const std::vector<Tensor>& inputs);
  void bring_inputs(Run& run, const std::vector<Tensor>& inputs);
  void bring_to_host(std::vector<Tensor>& outputs);
  const GpuLaunch& describe(const Run& run, const Step& step, Scratch scratch, size_t number);
  Recording& record(const Run& run, const std::shared_ptr<const Plan>& plan, Scratch scratch);
  void wait();
  void log_profiled_steps();

  const GpuModel& model_;
  const Executable& executable_ = model_.executable;
  GpuMemory& memory_ = *model_.memory;
  std::shared_ptr<cu::OpaqueStream> own_stream_;  ///< For runs whose tensors lie on the host.
  std::shared_ptr<std::byte> counters_;
  std::shared_ptr<std::byte> mailbox_;
  std::vector<Passage> passages_;  ///< Per input, then per output.
  std::list<Recording> recordings_;
  GpuLaunch described_;  ///< Kept, so that its parameters are allocated once.
  Stopwatch stopwatch_{model_.gpu};

  // Of the run under way.
  cu::Stream stream_ = nullptr;
  bool is_running_ = false;
  size_t next_passage_ = 0;  ///< For the next output that is bound for the host.
  size_t launches_ = 0;      ///< Of single kernels.
  RunLog* log_ = nullptr;
  std::vector<Step> profiled_;  ///< Step `i` lies between the stopwatch's marks `i` and `i + 1`.
};

GpuEngine::GpuEngine(const GpuModel& model) : model_(model) {
  const CudaDevice::Scope scope(model_.gpu);
  own_stream_ =
      model_.gpu.make(driver().create_stream, driver().destroy_stream, cu::stream_non_blocking);
  counters_ = memory_.allocate(counter_bytes);
  driver().fill(counters_.get(), 0, counter_bytes, own_stream_.get());
  driver().wait_for_stream(own_stream_.get());
  mailbox_ = memory_.allocate_pinned(sizeof(Mailbox));
  const Allocator pinned{[this](int64_t bytes) { return memory_.allocate_pinned(bytes); }};
  const Allocator on_gpu{[this](int64_t bytes) { return memory_.allocate(bytes); }};
  const Program& program = executable_.program();
  passages_.resize(program.inputs.size() + program.outputs.size(), {Arena(pinned), Arena(on_gpu)});
}

std::vector<Tensor> GpuEngine::perform(Run& run, const std::vector<Tensor>& inputs,
                                       const Execute& execute) {
  const CudaDevice::Scope scope(model_.gpu);
  const bool from_host =
      std::ranges::all_of(inputs, [](const Tensor& input) { return input.device().is_host(); });
  stream_ = from_host ? own_stream_.get() : static_cast<cu::Stream>(run.options.stream);
  is_running_ = true;
  next_passage_ = inputs.size();
  launches_ = 0;
  log_ = run.log;
  profiled_.clear();
  stopwatch_.reset();
  mailbox() = {};
  try {
    bring_inputs(run, inputs);
    if (run.gpu_seconds != nullptr) stopwatch_.mark(stream_);
    std::vector<Tensor> outputs = execute(run);
    if (run.gpu_seconds != nullptr) stopwatch_.mark(stream_);
    from_host ? bring_to_host(outputs) : wait();
    if (run.gpu_seconds != nullptr) *run.gpu_seconds += stopwatch_.seconds_between(0, 1);
    is_running_ = false;
    return outputs;
  } catch (...) {
    // The next run needs the workspace to itself, and a kernel that failed may have left counts.
    driver().fill.unchecked(counters_.get(), 0, counter_bytes, stream_);
    driver().wait_for_stream.unchecked(stream_);
    is_running_ = false;
    throw;
  }
}

// An arena may outgrow its block in mid-run, while launches that use it are still in the stream.
std::shared_ptr<std::byte> GpuEngine::allocate(int64_t bytes) {
  const std::shared_ptr<std::byte> memory = memory_.allocate(bytes);
  return {memory.get(), [this, memory](std::byte*) {
            if (is_running_) driver().wait_for_stream.unchecked(stream_);
          }};
}

std::shared_ptr<std::byte> GpuEngine::allocate_output(int64_t bytes) {
  if (stream_ != own_stream_.get()) return memory_.allocate_output(bytes);
  // The caller gets only a copy, so the passage stays the owner.
  return {std::shared_ptr<void>(), passages_.at(next_passage_++).on_gpu.reserve(bytes)};
}

void GpuEngine::extend(std::shared_ptr<std::byte>& memory, int64_t from_bytes, int64_t bytes) {
  const std::shared_ptr<std::byte> longer = memory_.allocate(bytes);
  copy(longer.get(), memory.get(), from_bytes);
  driver().fill(longer.get() + from_bytes, 0, bytes - from_bytes, stream_);
  driver().wait_for_stream(stream_);
  memory = longer;
}

/// The host converts other element types, and `to_device` would wait for all streams to get them.
/// Gives the inputs with copies in their places, or nothing if there are none.
std::vector<Tensor> GpuEngine::fetch_unconverted(const std::vector<Tensor>& inputs) {
  const std::vector<Port>& ports = executable_.program().inputs;
  std::vector<Tensor> fetched;
  for (size_t i = 0; i < std::min(inputs.size(), ports.size()); ++i) {
    const Tensor& input = inputs[i];
    if (input.device() != executable_.device() || input.dtype() == ports[i].dtype) continue;
    if (fetched.empty()) fetched = inputs;
    fetched[i] = Tensor(input.dtype(), input.shape());
    copy(fetched[i].data(), input.data(), static_cast<int64_t>(input.bytes()));
    wait();
  }
  return fetched;
}

void GpuEngine::bring_inputs(Run& run, const std::vector<Tensor>& inputs) {
  const std::vector<Tensor> fetched = fetch_unconverted(inputs);
  const std::vector<Tensor> converted = bind_inputs(run, fetched.empty() ? inputs : fetched);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = executable_.program().inputs[i];
    void*& address = run.workspace.buffers[port.buffer];
    const bool on_host = inputs[i].device().is_host() || inputs[i].dtype() != port.dtype;
    if (!on_host && std::bit_cast<uintptr_t>(address) % input_alignment == 0) continue;
    const auto bytes = static_cast<int64_t>(inputs[i].size() * size_of(port.dtype));
    if (on_host && bytes > 0) {
      address = std::memcpy(passages_[i].pinned.reserve(bytes), address, bytes);
    }
    const void* source = std::exchange(address, passages_[i].on_gpu.reserve(bytes));
    copy(address, source, bytes);
  }
}

void GpuEngine::bring_to_host(std::vector<Tensor>& outputs) {
  const std::span<Passage> passages = std::span(passages_).last(outputs.size());
  const auto bytes = [&](size_t i) { return static_cast<int64_t>(outputs[i].bytes()); };
  const auto pinned = [&](size_t i) { return passages[i].pinned.reserve(bytes(i)); };
  for (size_t i = 0; i < outputs.size(); ++i) copy(pinned(i), outputs[i].data(), bytes(i));
  wait();
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = Tensor(outputs[i].dtype(), outputs[i].shape());
    std::memcpy(outputs[i].data(), pinned(i), bytes(i));
  }
}

const GpuLaunch& GpuEngine::describe(const Run& run, const Step& step, Scratch scratch,
                                     size_t number) {
  require<InputError>(step.tasks <= std::numeric_limits<int32_t>::max(),
                      "the inputs are too large: a kernel would need {} blocks", step.tasks);
  const std::span<const std::byte> next = executable_.next_weights(step.position)[0];
  const cuda::LaunchContext context{
      .scratch = scratch.piece(0),
      .counters = reinterpret_cast<uint32_t*>(counters_.get()),
      .next_weights = weights() + (next.empty() ? 0 : next.data() - executable_.weights().data()),
      .next_weight_bytes = std::ssize(next),
      .fault = &mailbox().fault,
      .site = step.position << check_bits | (number % 2 == 0 ? 0 : cuda::backwards)};
  const auto words = std::bit_cast<std::array<uint64_t, sizeof context / 8>>(context);
  std::vector<uint64_t>& parameters = described_.parameters;
  parameters.assign(words.begin(), words.end());
  for (const BufferRegister buffer : step.launch->buffers) {
    parameters.push_back(std::bit_cast<uint64_t>(run.workspace.buffers[buffer]));
  }
  parameters.insert(parameters.end(), step.sizes.begin(), step.sizes.end());
  described_.kernel = &model_.kernels[step.launch->kernel];
  described_.blocks = step.tasks;
  return described_;
}

void GpuEngine::launch(Run& run, const Step& step, Scratch scratch) {
  run.poll();
  if (log_ != nullptr && profiled_.empty()) {
    driver().call_on_host(stream_, hold_up, nullptr);
    stopwatch_.mark(stream_);
  }
  describe(run, step, scratch, launches_++).enqueue(stream_);
  if (log_ == nullptr) return;
  stopwatch_.mark(stream_);
  profiled_.push_back(step);
  if (profiled_.size() == profiled_batch) wait();
}

void GpuEngine::launch_all(Run& run, const std::shared_ptr<const Plan>& plan, Scratch scratch) {
  if (log_ != nullptr || plan->steps.empty()) {
    for (const Step& step : plan->steps) launch(run, step, scratch);
    return;
  }
  run.poll();
  Recording& recording = record(run, plan, scratch);
  if (recording.buffers != run.workspace.buffers || recording.scratch != scratch.memory) {
    recording.buffers.clear();  // In case an update fails.
    for (size_t i = 0; i < plan->steps.size(); ++i) {
      recording.graph.update(i, describe(run, plan->steps[i], scratch, i));
    }
    recording.buffers = run.workspace.buffers;
    recording.scratch = scratch.memory;
  }
  recording.graph.enqueue(stream_);
}

Recording& GpuEngine::record(const Run& run, const std::shared_ptr<const Plan>& plan,
                             Scratch scratch) {
  for (Recording& recording : recordings_) {
    if (recording.plan.lock() == plan) return recording;
  }
  recordings_.remove_if([](const Recording& recording) { return recording.plan.expired(); });
  std::vector<GpuLaunch> launches;
  for (const Step& step : plan->steps)
    launches.push_back(describe(run, step, scratch, launches.size()));
  return recordings_.emplace_front(Recording{plan, {model_.gpu, std::move(launches)}});
}

void GpuEngine::wait() {
  driver().wait_for_stream(stream_);
  if (!profiled_.empty()) log_profiled_steps();
  const auto [site, index, extent] = mailbox().fault;
  if (site == 0) return;
  const Instruction& culprit =
      executable_.program().instructions.at((site & ~cuda::backwards) >> check_bits);
  fail_index(std::get<Launch>(culprit), static_cast<uint32_t>(site), {index, extent});
}

void GpuEngine::log_profiled_steps() {
  for (size_t i = 0; i < profiled_.size(); ++i) {
    const double spent = stopwatch_.seconds_between(i, i + 1);
    log_->add(profiled_[i], log_->time, spent);
    log_->time += spent;
  }
  profiled_.clear();
  stopwatch_.reset();
}

}  // namespace

std::unique_ptr<Engine> GpuModel::make_engine() const { return std::make_unique<GpuEngine>(*this); }

}  // namespace trivet::runtime
