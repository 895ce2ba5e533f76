// The vision networks, as TVM's `relay.testing` defines them and names their weights.
#pragma once

#include "ir/graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet::models {

Graph mlp(const CompileOptions& options);
/// Of depth 11, 13, 16 or 19.
Graph vgg(const CompileOptions& options, int depth);
/// Of depth 18, 34, 50, 101 or 152.
Graph resnet(const CompileOptions& options, int depth);
/// Version 1.0 or 1.1.
Graph squeezenet(const CompileOptions& options, int minor_version);
Graph inception_v3(const CompileOptions& options);
Graph dqn(const CompileOptions& options);
Graph dcgan(const CompileOptions& options);
Graph mobilenet(const CompileOptions& options);
/// Of depth 121, 161, 169 or 201.
Graph densenet(const CompileOptions& options, int depth);

}  // namespace trivet::models
