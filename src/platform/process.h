// This process, its threads and its children.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace trivet {

/// The most memory that has been resident since the last `reset_peak_memory`, in bytes.
int64_t peak_memory();
void reset_peak_memory();

/// From now on, each forked child calls `handler` first.
void after_fork(void (*handler)());

/// Calls `work` in a forked child, and waits for that. Returns what went wrong with the child, or
/// nothing. `work` must not throw.
std::string run_in_child(const std::function<void()>& work);

bool is_main_thread();
bool stderr_is_terminal();

/// The cheapest clock there is, which is right to within a few milliseconds.
int64_t coarse_milliseconds();

/// New ones at each call, also in processes that were forked from one. Throws DeviceError.
uint64_t random_bits();

}  // namespace trivet
