// Which stored values their producers write in the order that their consumers read them.
#pragma once

#include <map>

#include "schedule/group.h"
#include "target/target.h"

namespace trivet {

/// By the id of the value. Any blocking is correct for any access; these are the ones that pay.
std::map<size_t, Blocking> choose_blockings(const Graph& graph, const std::vector<Group>& groups,
                                            const Target& target);

}  // namespace trivet
