// What tells one compilation from another.
#pragma once

#include <string>

#include "driver/backends.h"
#include "driver/pipeline.h"

namespace trivet {

/// 128 bits in hexadecimal, from the graph with all its constants' elements, the target, the
/// settings, this build of the compiler and the version of NVRTC.
std::string cache_key(const Graph& graph, const Backends& backends, const Settings& settings);

/// How many bytes of constants `cache_key` would read.
int64_t constant_bytes(const Graph& graph);

}  // namespace trivet
