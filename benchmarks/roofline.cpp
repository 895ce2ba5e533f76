// `roofline THREADS` prints the machine's limits as JSON, per second.
#include "runtime/measure/roofline.h"

#include <fmt/core.h>

#include <string>

int main(int argc, char** argv) {
  trivet::set_num_threads(argc > 1 ? std::stoi(argv[1]) : 1);
  const trivet::MachineLimits limits = trivet::runtime::measure_roofline();
  fmt::print("{{\"flops\": {}, \"tile_flops\": {}, \"bytes\": {}, \"integer_flops\": {}}}\n",
             limits.gflops * 1e9, limits.tile_gflops * 1e9, limits.gbps * 1e9,
             limits.integer_gflops * 1e9);
}
