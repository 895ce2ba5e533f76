#include "runtime/cuda/launches.h"

#include <array>
#include <bit>

#include "support/error.h"

namespace trivet::runtime {
namespace {

using cu::driver;

cu::Module load_module(const CudaDevice& gpu, const cuda::KernelCode& code) {
  cu::Module module = nullptr;
  cu::Result result = driver().load_module.unchecked(&module, code.cubin.c_str());
  if (result == cu::Result::NoBinaryForGpu && !code.ptx.empty()) {
    result = driver().load_module.unchecked(&module, code.ptx.c_str());
  }
  try {
    cu::check(result, driver().load_module.name);
  } catch (const DeviceError& error) {
    fail<DeviceError>(
        "cannot load the model's code on the {}: {}. Update the driver, or compile the model for "
        "this GPU",
        gpu.name(), error.what());
  }
  return module;
}

/// Calls `use` with the launch in the driver's terms. The driver copies all that it keeps.
void with_node(const GpuLaunch& launch, const auto& use) {
  size_t bytes = launch.parameters.size() * sizeof(uint64_t);
  const auto key = [](cu::Extra extra) { return std::bit_cast<void*>(extra); };
  std::array<void*, 5> extra{key(cu::Extra::Parameters),
                             const_cast<uint64_t*>(launch.parameters.data()),
                             key(cu::Extra::ParameterBytes), &bytes, key(cu::Extra::End)};
  use(cu::KernelNode{.function = launch.kernel->function,
                     .grid = {launch.blocks, 1, 1},
                     .block = {launch.kernel->threads, 1, 1},
                     .shared_bytes = launch.kernel->shared_bytes,
                     .extra = extra.data()});
}

}  // namespace

GpuKernel::GpuKernel(const CudaDevice& gpu, const cuda::KernelCode& code, const std::string& name)
    : module(gpu.own(load_module(gpu, code), driver().unload_module)),
      threads(code.threads),
      shared_bytes(code.shared_bytes),
      starts_early(code.starts_early) {
  driver().get_function(&function, module.get(), name.c_str());
  driver().set_attribute(function, cu::FunctionAttribute::MaxDynamicSharedBytes,
                         static_cast<int>(shared_bytes));
}

void GpuLaunch::enqueue(cu::Stream stream) const {
  with_node(*this, [&](const cu::KernelNode& node) {
    driver().launch(node.function, blocks, 1, 1, kernel->threads, 1, 1, node.shared_bytes, stream,
                    nullptr, node.extra);
  });
}

LaunchGraph::LaunchGraph(const CudaDevice& gpu, std::vector<GpuLaunch> launches)
    : launches_(std::move(launches)),
      graph_(gpu.make(driver().create_graph, driver().destroy_graph, 0U)),
      nodes_(launches_.size()) {
  for (size_t i = 0; i < nodes_.size(); ++i) {
    with_node(launches_[i], [&](const cu::KernelNode& node) {
      driver().add_node(&nodes_[i], graph_.get(), nullptr, 0, &node);
    });
    if (i == 0) continue;
    const cu::Edge edge = launches_[i].kernel->starts_early ? cu::programmatic_edge : cu::Edge{};
    driver().add_edges(graph_.get(), &nodes_[i - 1], &nodes_[i], &edge, 1);
  }
  instance_ = gpu.make(driver().instantiate, driver().destroy_instance, graph_.get(), 0U);
}

void LaunchGraph::update(size_t index, const GpuLaunch& launch) {
  if (launch.parameters == launches_[index].parameters) return;
  with_node(launch, [&](const cu::KernelNode& node) {
    driver().update_node(instance_.get(), nodes_[index], &node);
  });
  launches_[index] = launch;
}

void LaunchGraph::enqueue(cu::Stream stream) const {
  driver().launch_graph(instance_.get(), stream);
}

}  // namespace trivet::runtime
