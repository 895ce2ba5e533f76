#include "cli/measurement.h"

#include <array>
#include <new>

#include "platform/pages.h"
#include "platform/process.h"
#include "runtime/model.h"
#include "support/text.h"

namespace trivet::cli {
namespace {

/// What the child leaves in the memory that it shares with its parent.
struct Mailbox {
  Figures figures;
  std::array<char, 2048> error{};
};

Measurement time_case(const Model& model, const SizeValues& dims,
                      const BenchmarkOptions& options) try {
  const auto flops = static_cast<double>(model.cost(dims).flops);
  const BenchmarkResult result = model.benchmark(model.sample_inputs(dims), options);
  const auto mebibytes = [](int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  const bool on_host = model.info().device.is_host();
  return {{.median = result.median,
           .min = result.min,
           .std = result.std,
           .mebibytes = mebibytes(result.peak_memory),
           .device_mebibytes = on_host ? NAN : mebibytes(result.peak_device_memory),
           .gflops = flops / result.median / 1e9}};
} catch (const std::bad_alloc&) {
  return {.error = "out of memory"};
} catch (const std::exception& error) {
  return {.error = error.what()};
}

}  // namespace

Measurement measure(const Model& model, const SizeValues& dims, const BenchmarkOptions& options,
                    Executor executor) {
  if (const Device device = model.info().device; !device.is_host()) {
    return time_case(open_artifact({model.bytes()}, {executor, device_name(device)}), dims,
                     options);
  }
  const std::shared_ptr<std::byte> memory = allocate_shared_pages(sizeof(Mailbox));
  auto* mailbox = new (memory.get()) Mailbox;
  const std::string failure = run_in_child([&] {
    const auto [figures, error] = time_case(model, dims, options);
    mailbox->figures = figures;
    error.copy(mailbox->error.data(), mailbox->error.size() - 1);
  });
  if (!failure.empty()) return {.error = failure};
  return {mailbox->figures, mailbox->error.data()};
}

}  // namespace trivet::cli
