#include "runtime/cuda/stopwatch.h"

namespace trivet::runtime {

using cu::driver;

void Stopwatch::mark(cu::Stream stream) {
  if (marks_ == events_.size()) {
    events_.push_back(gpu_.make(driver().create_event, driver().destroy_event, 0U));
  }
  driver().record_event(events_[marks_++].get(), stream);
}

double Stopwatch::seconds_between(size_t first, size_t second) const {
  float milliseconds = 0;
  driver().milliseconds_between(&milliseconds, events_[first].get(), events_[second].get());
  return milliseconds / 1e3;
}

}  // namespace trivet::runtime
