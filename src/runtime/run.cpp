#include "runtime/run.h"

#include <mutex>

#include "runtime/denormals.h"
#include "runtime/profiler.h"
#include "support/error.h"

namespace trivet::runtime {
namespace {

/// Sharing costs about a microsecond, and more if the workers sleep. One core does 256 kFLOP, or
/// moves 64 KiB through its L2 cache, in two to four.
bool worth_sharing(const Step& step) { return step.flops >= 256 << 10 || step.bytes >= 64 << 10; }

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
    if (status_ == 0) return;
    invariant(status_ > 0 && status_ <= std::ssize(launch.checks),
              "a kernel returned an unknown status");
    fail<InputError>("{}: index {} is out of range for an axis of {}", launch.checks[status_ - 1],
                     fault_.index, fault_.extent);
  }

 private:
  std::mutex mutex_;
  int64_t first_task_ = 0;
  int32_t status_ = 0;
  IndexFault fault_{};
};

}  // namespace

void launch(Run& run, const Step& step, Scratch scratch) {
  if (run.options.poll) run.options.poll();
  Workspace& workspace = run.workspace;
  workspace.arguments.clear();
  for (const BufferRegister buffer : step.launch->buffers) {
    workspace.arguments.push_back(workspace.buffers[buffer]);
  }
  const KernelFunction kernel = run.executable.kernel(step.launch->kernel);
  const KernelArgs common{.buffers = workspace.arguments.data(),
                          .sizes = step.sizes.data(),
                          .next_weights = run.executable.next_weights(step.position)};
  Faults faults;
  // Captured by value, so that a worker finds everything in one place.
  const auto call = [kernel, common, scratch, &faults](const Team::Turn& turn) {
    IndexFault fault{};
    KernelArgs args = common;
    args.first_task = turn.first;
    args.task_count = turn.count;
    args.previous_task = turn.previous;
    args.scratch = scratch.memory + (turn.thread * scratch.stride);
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
  if (run.log != nullptr) run.log->add(step, start);
  faults.throw_if_any(*step.launch);
}

Tensor wrap_output(const Port& port, std::span<const int64_t> sizes,
                   std::shared_ptr<std::byte> memory, int64_t bytes) {
  std::vector<int64_t> shape;
  shape.reserve(port.shape.size());
  for (const SizeRegister size : port.shape) shape.push_back(sizes[size]);
  void* data = memory.get();
  Tensor tensor(port.dtype, std::move(shape), data, std::move(memory));
  invariant(tensor.bytes() <= static_cast<size_t>(bytes), "an output is larger than its buffer");
  return tensor;
}

}  // namespace trivet::runtime
