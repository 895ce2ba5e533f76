// The pretended GPUs behind the mock. These variables shape them:
//
//     MOCK_GPUS    each one's capability and multiprocessors; "90:132 75:40" by default
//     MOCK_MEMORY   the bytes that they have together; it is read at each allocation
//     MOCK_POOLS    0, for GPUs without stream-ordered allocation
//     MOCK_DRIVER   the driver's version of CUDA; 13000 by default
//
// Work waits in its stream until somebody waits for it, and only work can touch a GPU's memory.
// Allocations are poisoned, and end at a guard page.
// A call that breaks one of the driver's rules ends the process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <source_location>
#include <vector>

namespace trivet::mock {

void expect(bool holds, const char* rule,
            std::source_location where = std::source_location::current());

/// The number in an environment variable.
int64_t setting(const char* variable, int64_t otherwise);

struct Stream;
struct Work;

/// The last work of some streams, as an event captures it.
using Marks = std::vector<std::shared_ptr<Work>>;

struct Work {
  std::function<void()> step = [] {};
  Marks after;              ///< In other streams.
  bool is_instant = false;  ///< Then it is done as soon as its turn comes.
  bool is_done = false;
  Stream* stream = nullptr;
};

struct Stream {
  std::deque<std::shared_ptr<Work>> work;  ///< That is not done.

  void add(Work next);
  Marks marks() const { return work.empty() ? Marks{} : Marks{work.back()}; }
};

struct CudaDevice {
  int capability = 0;
  int multiprocessors = 0;
  std::map<const Stream*, Stream> streams;  ///< By handle. The default stream's is null.

  int shared_bytes() const;
  Stream& stream(const Stream* handle);
  Marks marks() const;
};

std::vector<CudaDevice>& gpus();

bool are_done(const Marks& marks);

/// Does the work up to the marks, and all that it follows.
void finish(const Marks& marks);

/// Within a stream's work, lets `step` touch nothing on a GPU but the allocation that has
/// `address`, and only read that.
void reading_only(const void* address, const std::function<void()>& step);

/// The last two lie on a GPU.
enum class Memory { Pageable, Pinned, Plain, Pooled };

inline bool is_on_gpu(Memory kind) { return kind >= Memory::Plain; }

/// Poisoned memory that ends at a guard page, to within 16 bytes. Null if the GPU is full.
std::byte* allocate(Memory kind, size_t bytes);
void release(Memory kind, std::byte* memory);

/// Also checks that the range stays within its allocation.
Memory kind_of(const void* start, size_t bytes);

size_t bytes_on_gpus();

}  // namespace trivet::mock
