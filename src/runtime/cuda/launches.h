// Kernels on a card, launched one by one or as a graph. All of this needs a `Card::Scope`.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "format/cuda_abi.h"
#include "runtime/cuda/card.h"

namespace trivet::runtime {

struct CardKernel {
  /// Loads the cubin if it is for this card, and else has the driver compile the PTX.
  CardKernel(const Card& card, const cuda::KernelCode& code, const std::string& name);

  std::shared_ptr<cu::OpaqueModule> module;
  cu::Function function = nullptr;
  unsigned threads;
  unsigned shared_bytes;
  bool starts_early;
};

struct CardLaunch {
  const CardKernel* kernel = nullptr;
  unsigned blocks = 0;
  std::vector<uint64_t> parameters;

  void enqueue(cu::Stream stream) const;
};

/// Launches that run one after another, and are enqueued by one call of the driver.
class LaunchGraph {
 public:
  LaunchGraph(const Card& card, std::vector<CardLaunch> launches);

  /// Costs next to nothing if the parameters are those that the launch has already.
  void update(size_t index, const CardLaunch& launch);

  void enqueue(cu::Stream stream) const;

 private:
  std::vector<CardLaunch> launches_;
  std::shared_ptr<cu::OpaqueGraph> graph_;  ///< Its nodes name those of the instance.
  std::vector<cu::GraphNode> nodes_;
  std::shared_ptr<cu::OpaqueGraphExec> instance_;
};

}  // namespace trivet::runtime
