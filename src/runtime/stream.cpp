#include <atomic>

#include "runtime/model_core.h"
#include "support/error.h"

namespace trivet {

struct Stream::Core {
  runtime::State state;
  std::atomic<bool> is_busy = false;
};

namespace {

/// Runs have no order unless they follow each other.
class Turn {
 public:
  explicit Turn(std::atomic<bool>& is_busy) : is_busy_(is_busy) {
    require<InputError>(!is_busy.exchange(true),
                        "the stream is in use by another thread: give each its own");
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { is_busy_ = false; }

 private:
  std::atomic<bool>& is_busy_;
};

}  // namespace

Stream::Stream(Model model)
    : model_(std::move(model)), core_(new Core{runtime::State(model_.core_->program)}) {}

Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

std::vector<Tensor> Stream::run(const std::vector<Tensor>& inputs, const RunOptions& options) {
  const Turn turn(core_->is_busy);
  const Model::Core& model = *model_.core_;
  std::vector<Tensor> outputs = model.with_run(options, &core_->state, [&](runtime::Run& run) {
    return model.perform(*model_.keys_, run, inputs);
  });
  core_->state.commit();
  return outputs;
}

void Stream::reset() {
  const Turn turn(core_->is_busy);
  core_->state.reset();
}

Stream Model::stream() const { return Stream(*this); }

}  // namespace trivet
