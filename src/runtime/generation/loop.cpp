#include "runtime/generation/loop.h"

#include <algorithm>
#include <chrono>

#include "platform/process.h"
#include "support/error.h"

namespace trivet::runtime {
namespace {

/// A thread that waits for another's run polls so often.
constexpr std::chrono::milliseconds poll_interval{20};

/// Only a child changes it, while that has one thread.
int64_t forks = 0;
[[maybe_unused]] const bool counts_forks = (after_fork([] { ++forks; }), true);

/// Calls a function at the end of its scope.
template <class Action>
struct Finally {
  ~Finally() { action(); }
  Action action;
};
template <class Action>
Finally(Action) -> Finally<Action>;

}  // namespace

Loop::Loop(const Decoder& decoder, size_t page_limit)
    : decoder_(decoder), page_limit_(page_limit), scheduler_(decoder, page_limit), forks_(forks) {}

Loop::~Loop() { recover_from_fork(); }

Loop::Lock Loop::locked() {
  Lock lock(mutex_);
  recover_from_fork();
  return lock;
}

void Loop::unlocked(Lock& lock, const auto& work) {
  lock.unlock();
  const Finally relock{[&] { lock = locked(); }};
  work();
}

/// The other threads are gone. A condition variable would still wait for them, and a run that one
/// was in may have left the batch in any state, so neither can even be destroyed.
void Loop::recover_from_fork() {
  if (std::exchange(forks_, forks) == forks) return;
  std::ignore = run_ended_.release();
  for (Text* text : scheduler_.queue()) text->is_awaited = false;
  if (!std::exchange(leader_, std::nullopt)) return;
  std::ignore = batch_.release();
  scheduler_.forget_caches();
}

void Loop::await(std::span<Text* const> texts, const RunOptions& options) {
  Lock lock = locked();
  require<InputError>(
      leader_ != std::this_thread::get_id(),
      "a generator cannot be called from within its own run, as by a signal handler");
  const Finally stop_waiting{[&] {
    for (Text* text : texts) text->is_awaited = false;
  }};
  while (std::ranges::none_of(texts, &Text::has_news)) {
    for (Text* text : texts) {
      if (text->error) {
        text->steps_ahead = 0;
        std::rethrow_exception(std::exchange(text->error, nullptr));
      }
      scheduler_.add(*text);
      text->is_awaited = true;
    }
    leader_ ? follow(lock, options) : lead(lock, options);
  }
  for (Text* text : texts) text->deliver();
}

void Loop::lead(Lock& lock, const RunOptions& options) {
  leader_ = std::this_thread::get_id();
  const Finally step_down{[&] {
    leader_.reset();
    if (run_ended_) run_ended_->notify_all();
  }};
  if (!batch_) batch_ = std::make_unique<Batch>(decoder_, page_limit_);
  Batch& batch = *batch_;
  scheduler_.plan(batch);
  std::chrono::duration<double> time{};
  unlocked(lock, [&] {
    const auto start = std::chrono::steady_clock::now();
    batch.run(options);
    time = std::chrono::steady_clock::now() - start;
  });
  scheduler_.commit(batch, time.count());
}

void Loop::follow(Lock& lock, const RunOptions& options) {
  if (!run_ended_) run_ended_ = std::make_unique<std::condition_variable>();
  run_ended_->wait_for(lock, poll_interval);
  if (options.poll) unlocked(lock, options.poll);
}

void Loop::leave(Text& text) {
  const Lock lock = locked();
  scheduler_.remove(text);
}

GeneratorTotals Loop::totals() {
  const Lock lock = locked();
  return scheduler_.totals();
}

}  // namespace trivet::runtime
