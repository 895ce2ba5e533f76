// Lays the keys and values of a cache out in pages that attention's microkernels read as panels.
// Keys lie in transposed strips, so that a vector has one element of neighbouring keys.
#pragma once

#include "schedule/rules.h"

namespace trivet::cpu {

std::map<size_t, PageShape> choose_pages(const Graph& graph);

}  // namespace trivet::cpu
