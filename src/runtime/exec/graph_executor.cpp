#include "runtime/exec/graph_executor.h"

#include <algorithm>
#include <limits>

namespace trivet::runtime {
namespace {

class Recorder final : public Machine {
 public:
  explicit Recorder(const Program& program)
      : program_(program), lifetime_of_(program.buffers.size()) {
    plan_.buffer_bytes.resize(program.buffers.size());
  }

  void allocate(BufferRegister buffer, int64_t bytes) override {
    plan_.buffer_bytes[buffer] = bytes;
    if (program_.buffers[buffer].kind != Buffer::Kind::Temporary) return;
    plan_.temporaries.push_back(buffer);
    lifetime_of_[buffer] = lifetimes_.size();
    lifetimes_.push_back({bytes, clock_++, std::numeric_limits<int64_t>::max()});
  }

  void release(BufferRegister buffer) override { lifetimes_[lifetime_of_[buffer]].end = clock_++; }

  void launch(const Step& step) override {
    plan_.scratch_stride = std::max(plan_.scratch_stride, Scratch::stride_for(step.scratch_bytes));
    plan_.steps.push_back(step);
  }

  Plan record(std::span<const int64_t> symbols, int64_t alignment) && {
    plan_.sizes = interpret(program_, symbols, *this);
    plan_.memory = plan_memory(lifetimes_, alignment);
    return std::move(plan_);
  }

 private:
  const Program& program_;
  Plan plan_;
  std::vector<Lifetime> lifetimes_;
  std::vector<size_t> lifetime_of_;  ///< Per buffer register.
  int64_t clock_ = 0;
};

std::vector<Tensor> make_outputs(const Plan& plan, Run& run) {
  const std::vector<Port>& ports = run.executable.program().outputs;
  std::vector<Tensor> outputs;
  if (run.destination.data() != nullptr && run.executable.device().is_host() &&
      std::ssize(run.destination) == plan.buffer_bytes[ports.at(0).buffer]) {
    run.workspace.buffers[ports[0].buffer] = run.destination.data();
    return outputs;
  }
  outputs.reserve(ports.size());
  for (const Port& port : ports) {
    const int64_t bytes = plan.buffer_bytes[port.buffer];
    outputs.push_back(
        run.wrap_output(port, plan.sizes, run.engine().allocate_output(bytes), bytes));
    run.workspace.buffers[port.buffer] = outputs.back().data();
  }
  return outputs;
}

}  // namespace

Plan make_plan(const Program& program, std::span<const int64_t> symbols, int64_t alignment) {
  return Recorder(program).record(symbols, alignment);
}

std::vector<Tensor> replay(const std::shared_ptr<const Plan>& plan, Run& run) {
  std::vector<void*>& buffers = run.workspace.buffers;
  std::byte* arena = run.workspace.arena.reserve(plan->arena_bytes(run.scratch_pieces()));
  for (size_t i = 0; i < plan->temporaries.size(); ++i) {
    buffers[plan->temporaries[i]] = arena + plan->memory.offsets[i];
  }

  for (const StateSlot& state : run.executable.program().states) {
    const BufferRegister next = state.next.buffer;
    buffers[next] = run.state->reserve(run, next, plan->buffer_bytes[next]);
  }
  if (run.state != nullptr) run.state->finish(plan->sizes);
  std::vector<Tensor> outputs = make_outputs(*plan, run);
  run.engine().launch_all(run, plan, {arena + plan->memory.bytes, plan->scratch_stride});
  return outputs;
}

std::shared_ptr<const Plan> PlanCache::get(const Program& program,
                                           std::span<const int64_t> symbols) {
  if (auto known = find(symbols)) return known;
  // Planning holds no lock. Threads that race add a plan each, and the spare ones age out.
  auto plan = std::make_shared<const Plan>(make_plan(program, symbols, alignment_));
  const std::scoped_lock lock(mutex_);
  if (plans_.size() == capacity) plans_.pop_back();
  plans_.insert(plans_.begin(), plan);
  return plan;
}

std::shared_ptr<const Plan> PlanCache::find(std::span<const int64_t> symbols) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(plans_, [&](const auto& plan) {
    return std::ranges::equal(symbols, std::span(plan->sizes).first(symbols.size()));
  });
  if (found == plans_.end()) return nullptr;
  std::rotate(plans_.begin(), found, found + 1);
  return plans_.front();
}

}  // namespace trivet::runtime
