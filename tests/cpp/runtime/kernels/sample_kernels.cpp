// Kernels in place of generated ones, so that the runtime is tested without the compiler. Each
// task makes one element of the first buffer.
#include <sched.h>

#include <cstdint>

#include "format/kernel_abi.h"

using trivet::KernelArgs;

namespace {

template <class T>
T* buffer(const KernelArgs* args, int index) {
  return static_cast<T*>(args->buffers[index]);
}

int64_t end(const KernelArgs* args) { return args->first_task + args->task_count; }

}  // namespace

extern "C" {

int32_t add(const KernelArgs* args) {
  for (int64_t i = args->first_task; i < end(args); ++i) {
    buffer<float>(args, 0)[i] = buffer<float>(args, 1)[i] + buffer<float>(args, 2)[i];
  }
  return 0;
}

/// Takes the result, the indices and the table, and the table's length.
int32_t gather(const KernelArgs* args) {
  for (int64_t i = args->first_task; i < end(args); ++i) {
    const int64_t index = buffer<int64_t>(args, 1)[i];
    if (index < 0 || index >= args->sizes[0]) {
      *args->fault = {index, args->sizes[0]};
      return 1;
    }
    buffer<float>(args, 0)[i] = buffer<float>(args, 2)[index];
  }
  return 0;
}

/// Copies by way of the scratch memory, and gives other threads the time to disturb it.
int32_t copy_through_scratch(const KernelArgs* args) {
  auto* scratch = static_cast<volatile float*>(args->scratch);
  for (int64_t i = args->first_task; i < end(args); ++i) {
    *scratch = buffer<float>(args, 1)[i];
    if (i == args->first_task) sched_yield();
    buffer<float>(args, 0)[i] = *scratch;
  }
  return 0;
}

/// Gives the first of the next weights, or -1 if there are none.
int32_t peek_ahead(const KernelArgs* args) {
  const auto* next = static_cast<const float*>(args->next_weights);
  *buffer<float>(args, 0) = next != nullptr ? *next : -1;
  return 0;
}

/// Gives the number of tasks in the call.
int32_t count_tasks(const KernelArgs* args) {
  for (int64_t i = args->first_task; i < end(args); ++i) {
    buffer<float>(args, 0)[i] = static_cast<float>(args->task_count);
  }
  return 0;
}

}  // extern "C"
