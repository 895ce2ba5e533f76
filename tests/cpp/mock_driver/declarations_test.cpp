// Compares the runtime's declarations of the driver with NVIDIA's own. Most of it fails to compile
// if they differ.
#include <cuda.h>
#include <gtest/gtest.h>

#include <type_traits>

#include "runtime/cuda/driver.h"

namespace trivet::runtime::cu {
namespace {

/// NVIDIA's type for one of ours, where the two differ by name only.
template <class T>
struct Theirs {
  using Type = T;
};
template <class T>
struct Theirs<T*> {
  using Type = typename Theirs<T>::Type*;
};
template <class T>
struct Theirs<const T> {
  using Type = const typename Theirs<T>::Type;
};

#define STANDS_FOR(Ours, Nvidias) \
  template <>                     \
  struct Theirs<Ours> {           \
    using Type = Nvidias;         \
  }

STANDS_FOR(Context, CUcontext);
STANDS_FOR(Event, CUevent);
STANDS_FOR(Function, CUfunction);
STANDS_FOR(Graph, CUgraph);
STANDS_FOR(GraphExec, CUgraphExec);
STANDS_FOR(GraphNode, CUgraphNode);
STANDS_FOR(Module, CUmodule);
STANDS_FOR(Stream, CUstream);
STANDS_FOR(DeviceAttribute, CUdevice_attribute);
STANDS_FOR(FunctionAttribute, CUfunction_attribute);
STANDS_FOR(KernelNode, CUDA_KERNEL_NODE_PARAMS);
STANDS_FOR(Edge, CUgraphEdgeData);
STANDS_FOR(std::byte, void);

/// NVIDIA has an integer type for addresses on a GPU.
template <class T>
using WithPointers =
    std::conditional_t<std::is_same_v<T, CUdeviceptr>, void*,
                       std::conditional_t<std::is_same_v<T, CUdeviceptr*>, void**, T>>;

template <class Ours, class Nvidias>
constexpr bool agrees =
    sizeof(Ours) == sizeof(Nvidias) &&
    (std::is_integral_v<Ours>
         ? std::is_integral_v<Nvidias>
         : std::is_convertible_v<WithPointers<Nvidias>, typename Theirs<Ours>::Type>);

template <class... Ours, class... Nvidias>
void compare(const Call<Ours...>& call, const char* symbol, CUresult (**)(Nvidias...)) {
  static_assert((agrees<Ours, Nvidias> && ...));
  EXPECT_STREQ(call.name, symbol);
}

// cuda.h defines a function's plain name as that of its current version.
#define QUOTED(symbol) #symbol
#define COMPARE(call, function)                                                            \
  (compare(driver().call, QUOTED(function), static_cast<decltype(&(function))*>(nullptr)), \
   ++compared)

TEST(Driver, HasNvidiasFunctions) {
  size_t compared = 0;
  COMPARE(init, cuInit);
  COMPARE(count_devices, cuDeviceGetCount);
  COMPARE(get_device, cuDeviceGet);
  COMPARE(get_name, cuDeviceGetName);
  COMPARE(get_attribute, cuDeviceGetAttribute);
  COMPARE(retain_primary_context, cuDevicePrimaryCtxRetain);
  COMPARE(push_context, cuCtxPushCurrent);
  COMPARE(pop_context, cuCtxPopCurrent);
  COMPARE(wait_for_context, cuCtxSynchronize);
  COMPARE(record_context, cuCtxRecordEvent);
  COMPARE(allocate, cuMemAlloc);
  COMPARE(free, cuMemFree);
  COMPARE(allocate_in_stream, cuMemAllocAsync);
  COMPARE(free_in_stream, cuMemFreeAsync);
  COMPARE(allocate_pinned, cuMemHostAlloc);
  COMPARE(free_pinned, cuMemFreeHost);
  COMPARE(copy, cuMemcpyAsync);
  COMPARE(fill, cuMemsetD8Async);
  COMPARE(load_module, cuModuleLoadData);
  COMPARE(unload_module, cuModuleUnload);
  COMPARE(get_function, cuModuleGetFunction);
  COMPARE(set_attribute, cuFuncSetAttribute);
  COMPARE(create_stream, cuStreamCreate);
  COMPARE(destroy_stream, cuStreamDestroy);
  COMPARE(wait_for_stream, cuStreamSynchronize);
  COMPARE(follow_event, cuStreamWaitEvent);
  COMPARE(call_on_host, cuLaunchHostFunc);
  COMPARE(launch, cuLaunchKernel);
  COMPARE(create_event, cuEventCreate);
  COMPARE(destroy_event, cuEventDestroy);
  COMPARE(record_event, cuEventRecord);
  COMPARE(query_event, cuEventQuery);
  // The header has only the current version, whose parameters are those of the first.
  compare(driver().milliseconds_between, "cuEventElapsedTime",
          static_cast<decltype(&cuEventElapsedTime)*>(nullptr));
  ++compared;
  COMPARE(create_graph, cuGraphCreate);
  COMPARE(destroy_graph, cuGraphDestroy);
  COMPARE(add_node, cuGraphAddKernelNode);
  COMPARE(add_edges, cuGraphAddDependencies);
  COMPARE(instantiate, cuGraphInstantiate);
  COMPARE(destroy_instance, cuGraphExecDestroy);
  COMPARE(update_node, cuGraphExecKernelNodeSetParams);
  COMPARE(launch_graph, cuGraphLaunch);
  EXPECT_EQ(compared, sizeof(Driver) / sizeof(Call<>));
}

constexpr bool same(auto ours, auto theirs) {
  return static_cast<int64_t>(ours) == static_cast<int64_t>(theirs);
}

static_assert(sizeof(Result) == sizeof(CUresult) && same(Result::Success, CUDA_SUCCESS));
static_assert(same(Result::OutOfMemory, CUDA_ERROR_OUT_OF_MEMORY));
static_assert(same(Result::NotInitialized, CUDA_ERROR_NOT_INITIALIZED));
static_assert(same(Result::NoDevice, CUDA_ERROR_NO_DEVICE));
static_assert(same(Result::NoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU));
static_assert(same(DeviceAttribute::CapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
static_assert(same(DeviceAttribute::CapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
static_assert(same(DeviceAttribute::Multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
static_assert(same(DeviceAttribute::MostSharedBytes,
                   CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
static_assert(same(DeviceAttribute::HasPools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED));
static_assert(same(FunctionAttribute::MaxDynamicSharedBytes,
                   CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
static_assert(same(stream_non_blocking, CU_STREAM_NON_BLOCKING));
static_assert(same(host_memory_mapped, CU_MEMHOSTALLOC_DEVICEMAP));
static_assert(same(event_without_timing, CU_EVENT_DISABLE_TIMING));
static_assert(same(Extra::End, CU_LAUNCH_PARAM_END_AS_INT));
static_assert(same(Extra::Parameters, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT));
static_assert(same(Extra::ParameterBytes, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT));
static_assert(same(programmatic_edge.from_port, CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC));
static_assert(same(programmatic_edge.type, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC));

#define SAME_PLACE(Ours, field, their_field)                  \
  static_assert(sizeof(Ours) == sizeof(Theirs<Ours>::Type) && \
                offsetof(Ours, field) == offsetof(Theirs<Ours>::Type, their_field))

SAME_PLACE(KernelNode, function, func);
SAME_PLACE(KernelNode, grid, gridDimX);
SAME_PLACE(KernelNode, block, blockDimX);
SAME_PLACE(KernelNode, shared_bytes, sharedMemBytes);
SAME_PLACE(KernelNode, parameters, kernelParams);
SAME_PLACE(KernelNode, extra, extra);
SAME_PLACE(Edge, from_port, from_port);
SAME_PLACE(Edge, to_port, to_port);
SAME_PLACE(Edge, type, type);

}  // namespace
}  // namespace trivet::runtime::cu
