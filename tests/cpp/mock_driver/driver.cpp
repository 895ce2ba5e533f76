// A mock for libcuda.so.1, which runs kernels in the emulator. See machine.h.
#include "runtime/cuda/driver.h"

#include <unistd.h>

#include <bit>
#include <chrono>
#include <cstring>
#include <memory>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>

#include "emulator/emulator.h"
#include "format/cuda_abi.h"
#include "mock_driver/machine.h"

namespace trivet::mock {
namespace {

namespace cu = runtime::cu;
using Clock = std::chrono::steady_clock;
using enum cu::Result;

constexpr cu::Result invalid_value{1};
constexpr cu::Result invalid_image{200};
constexpr cu::Result unsupported_ptx{222};
constexpr cu::Result not_ready{600};

int version() { return static_cast<int>(setting("MOCK_DRIVER", 13000)); }
bool has_pools() { return setting("MOCK_POOLS", 1) != 0; }

std::mutex mutex;
pid_t starter = 0;
thread_local std::vector<CudaDevice*> contexts;
auto& call_counts = *new std::map<std::string, int64_t>;

/// Held through each call.
struct Entry {
  explicit Entry(const char* function) {
    expect(starter == getpid(), "this process has called cuInit");
    ++call_counts[function];
  }

  std::scoped_lock<std::mutex> lock{mutex};
};

CudaDevice& current() {
  expect(!contexts.empty(), "a context is current");
  return *contexts.back();
}

/// A module, and also its one function.
struct Module {
  const CudaDevice* gpu;
  std::string source;
  int capability;
  std::shared_ptr<const emulator::Kernel> kernel;
  unsigned most_shared_bytes = 48 << 10;
};

struct Launch {
  explicit Launch(const cu::KernelNode& node)
      : module(reinterpret_cast<const Module*>(node.function)),
        blocks(node.grid[0]),
        threads(node.block[0]),
        shared_bytes(node.shared_bytes) {
    expect(module->gpu == &current(), "a function is of the current context");
    expect(blocks > 0 && blocks < 1U << 31 && threads > 0 && threads <= 1024, "the grid is valid");
    expect(node.grid[1] * node.grid[2] * node.block[1] * node.block[2] == 1, "there is one axis");
    expect(shared_bytes <= module->most_shared_bytes, "a function may have its shared memory");
    const auto key = [&](int i) { return std::bit_cast<cu::Extra>(node.extra[i]); };
    expect(node.parameters == nullptr && key(0) == cu::Extra::Parameters &&
               key(2) == cu::Extra::ParameterBytes && key(4) == cu::Extra::End,
           "the parameters come as one block");
    const auto* first = static_cast<const uint64_t*>(node.extra[1]);
    words.assign(first, first + (*static_cast<const size_t*>(node.extra[3]) / 8));
    expect(words.size() * 8 <= 32764, "the parameters fit");
  }

  void operator()() const {
    if (starts_early) {
      const void* weights =
          reinterpret_cast<const cuda::LaunchContext*>(words.data())->next_weights;
      reading_only(weights, [&] {
        emulator::start_early(*module->kernel, blocks, threads, shared_bytes, words);
      });
    }
    emulator::launch(*module->kernel, blocks, threads, shared_bytes, words);
  }

  const Module* module;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  std::vector<uint64_t> words;
  /// Any launch of such code is checked as if it did, since a test's only kernel follows no other.
  bool starts_early = module->capability >= 90;
};

/// A chain. Its nodes' handles are their numbers, from 1.
struct Graph {
  std::vector<Launch> nodes;
  size_t edges = 0;
};

struct Event {
  Marks marks;
  std::optional<Clock::time_point> time;
};

cu::Result enqueue(const Stream* stream, std::function<void()> work) {
  current().stream(stream).add({std::move(work)});
  return Success;
}

template <class T>
cu::Result create(T** handle, T value = {}) {
  current();
  *handle = new T(std::move(value));
  return Success;
}

template <class T>
cu::Result destroy(T* handle) {
  delete handle;
  return Success;
}

cu::Result allocate_into(std::byte** memory, Memory kind, size_t bytes) {
  current();
  *memory = allocate(kind, bytes);
  return *memory != nullptr ? Success : OutOfMemory;
}

cu::Result record_context(const CudaDevice* context, Event* event) {
  const Entry entry("cuCtxRecordEvent");
  *event = {context->marks()};
  return Success;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
extern "C" {

// These two are for the tests.

int64_t mock_calls(const char* function) {
  const std::scoped_lock lock(mutex);
  return call_counts[function];
}

int64_t mock_bytes() {
  const std::scoped_lock lock(mutex);
  return static_cast<int64_t>(bytes_on_gpus());
}

cu::Result cuInit(unsigned flags) {
  const std::scoped_lock lock(mutex);
  if (flags != 0) return invalid_value;
  if (starter != 0 && starter != getpid()) return NotInitialized;
  if (gpus().empty()) return NoDevice;
  starter = getpid();
  return Success;
}

cu::Result cuDriverGetVersion(int* result) {
  *result = version();
  return Success;
}

cu::Result cuGetErrorName(cu::Result, const char** text) {
  *text = "MOCK_ERROR";
  return Success;
}

cu::Result cuGetErrorString(cu::Result result, const char** text) {
  *text = result == NoBinaryForGpu ? "no kernel image is available" : "invalid argument";
  return Success;
}

// Gpus and contexts.

cu::Result cuDeviceGetCount(int* count) {
  const Entry entry(__func__);
  *count = static_cast<int>(gpus().size());
  return Success;
}

cu::Result cuDeviceGet(int* device, int ordinal) {
  const Entry entry(__func__);
  *device = ordinal;
  return ordinal >= 0 && ordinal < std::ssize(gpus()) ? Success : invalid_value;
}

cu::Result cuDeviceGetName(char* name, int length, int device) {
  const Entry entry(__func__);
  std::snprintf(name, length, "Mock %d", gpus().at(device).capability);
  return Success;
}

cu::Result cuDeviceGetAttribute(int* value, cu::DeviceAttribute attribute, int device) {
  const Entry entry(__func__);
  const CudaDevice& gpu = gpus().at(device);
  switch (attribute) {
    using enum cu::DeviceAttribute;
    case Multiprocessors: *value = gpu.multiprocessors; return Success;
    case CapabilityMajor: *value = gpu.capability / 10; return Success;
    case CapabilityMinor: *value = gpu.capability % 10; return Success;
    case MostSharedBytes: *value = gpu.shared_bytes(); return Success;
    case HasPools: *value = has_pools() ? 1 : 0; return Success;
  }
  return invalid_value;
}

cu::Result cuDevicePrimaryCtxRetain(CudaDevice** context, int device) {
  const Entry entry(__func__);
  *context = &gpus().at(device);
  return Success;
}

cu::Result cuCtxPushCurrent_v2(CudaDevice* context) {
  const Entry entry(__func__);
  contexts.push_back(context);
  return Success;
}

cu::Result cuCtxPopCurrent_v2(CudaDevice** context) {
  const Entry entry(__func__);
  *context = &current();
  contexts.pop_back();
  return Success;
}

cu::Result cuCtxSynchronize() {
  const Entry entry(__func__);
  finish(current().marks());
  return Success;
}

// Memory.

cu::Result cuMemAlloc_v2(std::byte** memory, size_t bytes) {
  const Entry entry(__func__);
  return allocate_into(memory, Memory::Plain, bytes);
}

cu::Result cuMemAllocAsync(std::byte** memory, size_t bytes, const Stream* stream) {
  const Entry entry(__func__);
  expect(has_pools(), "the GPU has pools");
  current().stream(stream);
  return allocate_into(memory, Memory::Pooled, bytes);
}

cu::Result cuMemHostAlloc(std::byte** memory, size_t bytes, unsigned) {
  const Entry entry(__func__);
  return allocate_into(memory, Memory::Pinned, bytes);
}

cu::Result cuMemFree_v2(std::byte* memory) {
  const Entry entry(__func__);
  finish(current().marks());  // NVIDIA's driver does so too.
  release(Memory::Plain, memory);
  return Success;
}

cu::Result cuMemFreeAsync(std::byte* memory, const Stream* stream) {
  const Entry entry(__func__);
  current().stream(stream).add(
      {.step = [=] { release(Memory::Pooled, memory); }, .is_instant = true});
  return Success;
}

cu::Result cuMemFreeHost(std::byte* memory) {
  const Entry entry(__func__);
  release(Memory::Pinned, memory);
  return Success;
}

cu::Result cuMemcpyAsync(void* to, const void* from, size_t bytes, const Stream* stream) {
  const Entry entry(__func__);
  kind_of(to, bytes);
  kind_of(from, bytes);
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

cu::Result cuMemsetD8Async(void* to, uint8_t value, size_t bytes, const Stream* stream) {
  const Entry entry(__func__);
  expect(is_on_gpu(kind_of(to, bytes)), "only a GPU's memory is filled");
  return enqueue(stream, [=] { std::memset(to, value, bytes); });
}

// Modules.

cu::Result cuModuleLoadData(Module** module, const char* image) {
  const Entry entry(__func__);
  std::string kind;
  int capability = 0;
  int nvrtc = 0;
  std::istringstream(image) >> kind >> kind >> capability >> nvrtc;
  expect(kind == "cubin" || kind == "ptx", "the code comes from the mock NVRTC");
  if (version() / 1000 < nvrtc / 1000) return invalid_image;
  if (kind == "ptx" && version() < nvrtc) return unsupported_ptx;
  const int own = current().capability;
  if (own < capability || (kind == "cubin" && own / 10 != capability / 10)) return NoBinaryForGpu;
  return create(module, {&current(), std::strchr(image, '\n') + 1, capability});
}

cu::Result cuModuleUnload(Module* module) {
  const Entry entry(__func__);
  expect(module->gpu == &current(), "a module is of the current context");
  return destroy(module);
}

cu::Result cuModuleGetFunction(Module** function, Module* module, const char* name) {
  const Entry entry(__func__);
  module->kernel = emulator::load(module->source, name, module->capability);
  *function = module;
  return Success;
}

cu::Result cuFuncSetAttribute(Module* function, cu::FunctionAttribute attribute, int bytes) {
  const Entry entry(__func__);
  const int most = function->gpu->shared_bytes();
  if (attribute != cu::FunctionAttribute::MaxDynamicSharedBytes || bytes > most) {
    return invalid_value;
  }
  function->most_shared_bytes = bytes;
  return Success;
}

// Streams and events.

cu::Result cuStreamCreate(Stream** stream, unsigned flags) {
  const Entry entry(__func__);
  expect(flags == cu::stream_non_blocking, "no stream waits for the default one");
  create(stream);
  current().streams.try_emplace(*stream);
  return Success;
}

cu::Result cuStreamDestroy_v2(Stream* stream) {
  const Entry entry(__func__);
  finish(current().stream(stream).marks());
  current().streams.erase(stream);
  return destroy(stream);
}

cu::Result cuStreamSynchronize(const Stream* stream) {
  const Entry entry(__func__);
  finish(current().stream(stream).marks());
  return Success;
}

cu::Result cuStreamQuery(const Stream* stream) {
  const Entry entry(__func__);
  return current().stream(stream).work.empty() ? Success : not_ready;
}

cu::Result cuStreamWaitEvent(const Stream* stream, const Event* event, unsigned) {
  const Entry entry(__func__);
  current().stream(stream).add({.after = event->marks, .is_instant = true});
  return Success;
}

cu::Result cuLaunchHostFunc(const Stream* stream, void (*function)(void*), void* argument) {
  const Entry entry(__func__);
  return enqueue(stream, [=] { function(argument); });
}

cu::Result cuLaunchKernel(cu::Function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned x, unsigned y, unsigned z, unsigned shared_bytes,
                          const Stream* stream, void** parameters, void** extra) {
  const Entry entry(__func__);
  return enqueue(
      stream,
      Launch({function, {grid_x, grid_y, grid_z}, {x, y, z}, shared_bytes, parameters, extra}));
}

cu::Result cuEventCreate(Event** event, unsigned) {
  const Entry entry(__func__);
  return create(event);
}

cu::Result cuEventDestroy_v2(Event* event) {
  const Entry entry(__func__);
  return destroy(event);
}

cu::Result cuEventRecord(Event* event, const Stream* stream) {
  const Entry entry(__func__);
  enqueue(stream, [=] { event->time = Clock::now(); });
  *event = {current().stream(stream).marks()};
  return Success;
}

cu::Result cuEventQuery(const Event* event) {
  const Entry entry(__func__);
  return are_done(event->marks) ? Success : not_ready;
}

cu::Result cuEventElapsedTime(float* milliseconds, const Event* start, const Event* end) {
  const Entry entry(__func__);
  expect(start->time && end->time, "both events have happened");
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return Success;
}

// Graphs.

cu::Result cuGraphCreate(Graph** graph, unsigned) {
  const Entry entry(__func__);
  return create(graph);
}

cu::Result cuGraphDestroy(Graph* graph) {
  const Entry entry(__func__);
  return destroy(graph);
}

cu::Result cuGraphAddKernelNode_v2(size_t* node, Graph* graph, const size_t*, size_t dependencies,
                                   const cu::KernelNode* launch) {
  const Entry entry(__func__);
  expect(dependencies == 0, "edges are added by themselves");
  graph->nodes.emplace_back(*launch);
  *node = graph->nodes.size();
  return Success;
}

cu::Result cuGraphAddDependencies_v2(Graph* graph, const size_t* from, const size_t* to,
                                     const cu::Edge* edge, size_t count) {
  const Entry entry(__func__);
  expect(count == 1 && *from == ++graph->edges && *to == *from + 1, "a graph is a chain");
  expect(edge->type == edge->from_port && edge->to_port == 0, "an edge's ports suit its type");
  expect(edge->type == 0 || graph->nodes.at(*from).starts_early,
         "only code for sm_90 or later starts early");
  return Success;
}

cu::Result cuGraphInstantiateWithFlags(Graph** instance, const Graph* graph, uint64_t) {
  const Entry entry(__func__);
  expect(graph->edges + 1 == graph->nodes.size(), "a graph is a chain");
  return create(instance, *graph);
}

cu::Result cuGraphExecDestroy(Graph* instance) {
  const Entry entry(__func__);
  return destroy(instance);
}

cu::Result cuGraphExecKernelNodeSetParams_v2(Graph* instance, size_t node,
                                             const cu::KernelNode* launch) {
  const Entry entry(__func__);
  instance->nodes.at(node - 1) = Launch(*launch);
  return Success;
}

cu::Result cuGraphLaunch(const Graph* instance, const Stream* stream) {
  const Entry entry(__func__);
  for (const Launch& launch : instance->nodes) enqueue(stream, launch);
  return Success;
}

// Functions that older drivers lack. `dlsym` gives what these resolvers return.

auto* resolve_record_context() { return version() >= 12050 ? &record_context : nullptr; }
[[gnu::ifunc("resolve_record_context")]] cu::Result cuCtxRecordEvent(const CudaDevice*, Event*);

auto* resolve_elapsed_time() { return version() >= 12080 ? &cuEventElapsedTime : nullptr; }
[[gnu::ifunc("resolve_elapsed_time")]] cu::Result cuEventElapsedTime_v2(float*, const Event*,
                                                                        const Event*);

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace trivet::mock
