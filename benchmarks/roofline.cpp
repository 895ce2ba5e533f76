// `roofline THREADS` prints the machine's limits as JSON, per second.
// `roofline THREADS BYTES` answers each line of its input with the rate at which it reads so many.
#include "runtime/measure/roofline.h"

#include <fmt/core.h>

#include <cstdio>
#include <iostream>
#include <string>

int main(int argc, char** argv) {
  trivet::set_num_threads(argc > 1 ? std::stoi(argv[1]) : 1);
  if (argc > 2) {
    const auto probe = trivet::runtime::make_bandwidth_probe(std::stoll(argv[2]));
    for (std::string line; std::getline(std::cin, line); std::fflush(stdout))
      fmt::print("{}\n", probe() * 1e9);
    return 0;
  }
  const trivet::MachineLimits limits = trivet::runtime::measure_roofline();
  fmt::print("{{\"flops\": {}, \"tile_flops\": {}, \"bytes\": {}, \"integer_flops\": {}}}\n",
             limits.gflops * 1e9, limits.tile_gflops * 1e9, limits.gbps * 1e9,
             limits.integer_gflops * 1e9);
}
