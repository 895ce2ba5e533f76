// Trivet's text IR.
#include "ir/graph/text.h"

#include "ir/primitives/primitives.h"
#include "readers/fuzzing.h"

namespace trivet::test {

void read_file(std::string_view file) {
  allowing_refusal([&] { touch(parse_graph(file, find_primitive)); });
}

std::string mutate(std::string file, std::mt19937& random) {
  return mutate_text(std::move(file), random);
}

}  // namespace trivet::test
