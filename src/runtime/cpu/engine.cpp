// The engine that runs each kernel at once, on the run's team of threads.
#include <algorithm>
#include <mutex>

#include "platform/denormals.h"
#include "runtime/cpu/cpu_model.h"
#include "runtime/exec/graph_executor.h"
#include "runtime/exec/inputs.h"
#include "runtime/exec/run_log.h"

namespace trivet::runtime {
namespace {

/// Sharing costs about a microsecond, and waking the workers ten or more, which a short kernel
/// repays only if others follow it.
bool worth_sharing(const Step& step) {
  // One core does 256 kFLOP, or moves 64 KiB through its L2 cache, in two to four microseconds.
  const int64_t length = std::max(step.flops / (256 << 10), step.bytes / (64 << 10));
  return length >= 16 || (length >= 1 && Team::in_demand());
}

/// Whether it reads all of its weights, and does no more with them than eight rows do with a pair
/// of 4-bit ones. A GEMM of more rows has its weights fetched by the one before it.
bool only_streams(const Step& step, int64_t weight_bytes) {
  return step.bytes >= weight_bytes && step.flops <= 64 * weight_bytes;
}

/// Keeps the fault of the earliest tasks, so that the message does not depend on timing.
class Faults {
 public:
  void add(int64_t first_task, int32_t status, IndexFault fault) {
    const std::scoped_lock lock(mutex_);
    if (status_ != 0 && first_task_ < first_task) return;
    first_task_ = first_task;
    status_ = status;
    fault_ = fault;
  }

  void throw_if_any(const Launch& launch) const {
    if (status_ != 0) fail_index(launch, status_, fault_);
  }

 private:
  std::mutex mutex_;
  int64_t first_task_ = 0;
  int32_t status_ = 0;
  IndexFault fault_{};
};

class CpuEngine final : public Engine {
 public:
  explicit CpuEngine(const CpuModel& model) : model_(model) {}

  const std::byte* weights() const override { return model_.weights; }
  Allocator allocator() override { return {}; }

  std::vector<Tensor> perform(Run& run, const std::vector<Tensor>& inputs,
                              const Execute& execute) override {
    const std::vector<Tensor> converted = bind_inputs(run, inputs);
    std::vector<Tensor> outputs = execute(run);
    if (run.log != nullptr) run.log->time = run.log->now();
    return outputs;
  }

  std::shared_ptr<std::byte> allocate_output(int64_t bytes) override { return allocate(bytes); }

  void extend(std::shared_ptr<std::byte>& memory, int64_t /*from_bytes*/, int64_t bytes) override {
    extend_pages(memory, bytes);
  }
  void copy(void* to, const void* from, int64_t bytes) override {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  }

  const void* read(const void* from, int64_t /*bytes*/) override { return from; }

  void launch(Run& run, const Step& step, Scratch scratch) override;

  void launch_all(Run& run, const std::shared_ptr<const Plan>& plan, Scratch scratch) override;

 private:
  const CpuModel& model_;
  std::vector<void*> arguments_;  ///< The buffers of the launch under way.
};

void CpuEngine::launch(Run& run, const Step& step, Scratch scratch) {
  run.poll();
  arguments_.clear();
  for (const BufferRegister buffer : step.launch->buffers) {
    arguments_.push_back(run.workspace.buffers[buffer]);
  }
  const KernelFunction kernel = model_.kernels[step.launch->kernel];
  const KernelArgs common{.buffers = arguments_.data(),
                          .sizes = step.sizes.data(),
                          .next_weights = run.executable.next_weights(step.position)[0].data()};
  Faults faults;
  // Captured by value, so that a worker finds everything in one place.
  const auto call = [kernel, common, scratch, &faults](const Team::Turn& turn) {
    IndexFault fault{};
    KernelArgs args = common;
    args.first_task = turn.first;
    args.task_count = turn.count;
    args.previous_task = turn.previous;
    args.scratch = scratch.piece(turn.thread);
    args.fault = &fault;
    const FlushDenormals flush;
    if (const int32_t status = kernel(&args); status != 0) faults.add(turn.first, status, fault);
  };
  const double start = run.log != nullptr ? run.log->now() : 0;
  if (worth_sharing(step)) {
    run.team.run(step.tasks, call);
  } else {
    call({.count = step.tasks});
  }
  if (run.log != nullptr) run.log->add(step, start, run.log->now() - start);
  faults.throw_if_any(*step.launch);
}

void CpuEngine::launch_all(Run& run, const std::shared_ptr<const Plan>& plan, Scratch scratch) {
  const auto weights_after = [&](const Step& step) {
    return run.executable.next_weights(step.position)[0];
  };
  auto reader = plan->steps.begin();  // Of the weights that come next.
  for (auto step = reader; step != plan->steps.end(); ++step) {
    if (step == reader) {
      const std::span weights = weights_after(*step);
      reader = std::find_if(step, plan->steps.end(), [&](const Step& later) {
        return weights_after(later).data() != weights.data();
      });
      if (reader != plan->steps.end() && only_streams(*reader, std::ssize(weights)))
        run.team.expect(run.executable.next_weights(step->position), reader->tasks);
    }
    launch(run, *step, scratch);
  }
}

}  // namespace

std::unique_ptr<Engine> CpuModel::make_engine() const { return std::make_unique<CpuEngine>(*this); }

}  // namespace trivet::runtime
