// The networks that classify images.
#pragma once

#include "zoo/parts/network.h"

namespace trivet::zoo {

Graph mlp(const CompileOptions& options);
Graph resnet50(const CompileOptions& options);

}  // namespace trivet::zoo
