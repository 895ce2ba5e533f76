// Which stored values their producers write in the order that their consumers read them.
#pragma once

#include <map>

#include "schedule/group.h"
#include "target/cpu.h"

namespace trivet::cpu {

/// By the id of the value. Any blocking is correct for any access; these are the ones that pay.
std::map<size_t, Blocking> choose_blockings(const Graph& graph, const std::vector<Group>& groups,
                                            const Cpu& target);

}  // namespace trivet::cpu
