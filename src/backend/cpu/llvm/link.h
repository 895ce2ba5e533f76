#pragma once

#include <string>
#include <vector>

namespace trivet::cpu {

/// Links ELF objects into a shared object, in this process. See `CodeGenerator::link`.
std::string link_objects(const std::vector<std::string>& objects);

}  // namespace trivet::cpu
