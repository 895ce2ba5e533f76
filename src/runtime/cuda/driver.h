// The part of NVIDIA's driver interface that Trivet uses, opened at run time. A test compares these
// declarations with cuda.h, which the build does not need.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace trivet::runtime::cu {

using Context = struct OpaqueContext*;
using Event = struct OpaqueEvent*;
using Function = struct OpaqueFunction*;
using Graph = struct OpaqueGraph*;
using GraphExec = struct OpaqueGraphExec*;
using GraphNode = struct OpaqueGraphNode*;
using Module = struct OpaqueModule*;
using Stream = struct OpaqueStream*;

enum class Result : int {
  Success = 0,
  OutOfMemory = 2,
  NotInitialized = 3,
  NoDevice = 100,
  NoBinaryForGpu = 209,
};

enum class DeviceAttribute : int {
  Multiprocessors = 16,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
  MostSharedBytes = 97,
  HasPools = 115,
};
enum class FunctionAttribute : int { MaxDynamicSharedBytes = 8 };

inline constexpr unsigned stream_non_blocking = 1;
inline constexpr unsigned host_memory_mapped = 2;
inline constexpr unsigned event_without_timing = 2;

/// The keys of a launch's `extra` list, which passes all parameters as one block.
enum class Extra : uintptr_t { End, Parameters, ParameterBytes };

struct KernelNode {
  Function function = nullptr;
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
  void* library_kernel = nullptr;
  Context context = nullptr;
};

struct Edge {
  uint8_t from_port = 0;
  uint8_t to_port = 0;
  uint8_t type = 0;
  std::array<uint8_t, 5> reserved{};
};

/// Lets a kernel start before the one that it follows has ended.
inline constexpr Edge programmatic_edge{.from_port = 1, .type = 1};

/// The newest CUDA that the driver serves, such as 12030. Throws DeviceError if there is no driver.
int driver_version();

/// "12.3", for 12030.
std::string version_text(int version);

/// Throws DeviceError if there is no driver, or if it lacks the function.
void* find(const char* name);

/// Throws std::bad_alloc or DeviceError, unless the call succeeded.
void check(Result result, const char* call);

template <class... Args>
struct Call {
  explicit Call(const char* symbol)
      : name(symbol), unchecked(reinterpret_cast<Result (*)(Args...)>(find(symbol))) {}

  /// For a function that came with that version. With an older driver, `unchecked` is null.
  Call(const char* symbol, int since)
      : name(symbol), unchecked(driver_version() >= since ? Call(symbol).unchecked : nullptr) {}

  void operator()(Args... args) const { check(unchecked(args...), name); }

  const char* name;
  Result (*unchecked)(Args...);
};

/// Addresses on a GPU are plain pointers here: all memory shares one address space.
struct Driver {
  Call<unsigned> init{"cuInit"};
  Call<int*> count_devices{"cuDeviceGetCount"};
  Call<int*, int> get_device{"cuDeviceGet"};
  Call<char*, int, int> get_name{"cuDeviceGetName"};
  Call<int*, DeviceAttribute, int> get_attribute{"cuDeviceGetAttribute"};

  Call<Context*, int> retain_primary_context{"cuDevicePrimaryCtxRetain"};
  Call<Context> push_context{"cuCtxPushCurrent_v2"};
  Call<Context*> pop_context{"cuCtxPopCurrent_v2"};
  Call<> wait_for_context{"cuCtxSynchronize"};
  Call<Context, Event> record_context{"cuCtxRecordEvent", 12050};

  Call<std::byte**, size_t> allocate{"cuMemAlloc_v2"};
  Call<std::byte*> free{"cuMemFree_v2"};
  Call<std::byte**, size_t, Stream> allocate_in_stream{"cuMemAllocAsync"};
  Call<std::byte*, Stream> free_in_stream{"cuMemFreeAsync"};
  Call<std::byte**, size_t, unsigned> allocate_pinned{"cuMemHostAlloc"};
  Call<std::byte*> free_pinned{"cuMemFreeHost"};
  Call<void*, const void*, size_t, Stream> copy{"cuMemcpyAsync"};
  Call<void*, uint8_t, size_t, Stream> fill{"cuMemsetD8Async"};

  Call<Module*, const void*> load_module{"cuModuleLoadData"};
  Call<Module> unload_module{"cuModuleUnload"};
  Call<Function*, Module, const char*> get_function{"cuModuleGetFunction"};
  Call<Function, FunctionAttribute, int> set_attribute{"cuFuncSetAttribute"};

  Call<Stream*, unsigned> create_stream{"cuStreamCreate"};
  Call<Stream> destroy_stream{"cuStreamDestroy_v2"};
  Call<Stream> wait_for_stream{"cuStreamSynchronize"};
  Call<Stream, Event, unsigned> follow_event{"cuStreamWaitEvent"};
  Call<Stream, void (*)(void*), void*> call_on_host{"cuLaunchHostFunc"};
  Call<Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,
       void**, void**>
      launch{"cuLaunchKernel"};

  Call<Event*, unsigned> create_event{"cuEventCreate"};
  Call<Event> destroy_event{"cuEventDestroy_v2"};
  Call<Event, Stream> record_event{"cuEventRecord"};
  Call<Event> query_event{"cuEventQuery"};
  Call<float*, Event, Event> milliseconds_between{"cuEventElapsedTime"};  // _v2 needs CUDA 12.8.

  Call<Graph*, unsigned> create_graph{"cuGraphCreate"};
  Call<Graph> destroy_graph{"cuGraphDestroy"};
  Call<GraphNode*, Graph, const GraphNode*, size_t, const KernelNode*> add_node{
      "cuGraphAddKernelNode_v2"};
  Call<Graph, const GraphNode*, const GraphNode*, const Edge*, size_t> add_edges{
      "cuGraphAddDependencies_v2"};
  Call<GraphExec*, Graph, uint64_t> instantiate{"cuGraphInstantiateWithFlags"};
  Call<GraphExec> destroy_instance{"cuGraphExecDestroy"};
  Call<GraphExec, GraphNode, const KernelNode*> update_node{"cuGraphExecKernelNodeSetParams_v2"};
  Call<GraphExec, Stream> launch_graph{"cuGraphLaunch"};
};

/// Opens and starts the driver, the first time. Throws DeviceError if that fails, and after a fork.
const Driver& driver();

}  // namespace trivet::runtime::cu
