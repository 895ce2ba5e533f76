#include <algorithm>
#include <cmath>

#include "cli/commands.h"
#include "cli/open_model.h"
#include "io/npz.h"
#include "runtime/exec/signature.h"
#include "support/dtype.h"
#include "support/error.h"

namespace trivet::cli {
namespace {

template <class T>
std::string number_text(T value) {
  if constexpr (std::is_floating_point_v<T>) return fmt::format("{:.6g}", value);
  return fmt::format("{}", value);
}

/// The first few values; where those are not all, the range and mean too.
template <class T>
std::string summary(std::span<const T> values) {
  constexpr size_t shown = 6;
  std::vector<std::string> head;
  for (const T value : values.first(std::min(values.size(), shown))) {
    head.push_back(number_text(value));
  }
  if (values.size() <= shown) return fmt::format("[{}]", fmt::join(head, ", "));

  double sum = 0;
  for (const T value : values) sum += static_cast<double>(value);
  const auto nans = std::ranges::count_if(values, [](T value) { return std::isnan(value); });
  if (nans > 0) return fmt::format("[{}, ...]  {} NaN", fmt::join(head, ", "), nans);
  const auto [min, max] = std::ranges::minmax(values);
  return fmt::format("[{}, ...]  min {}  max {}  mean {:.6g}", fmt::join(head, ", "),
                     number_text(min), number_text(max), sum / static_cast<double>(values.size()));
}

void print_summary(const std::string& name, const Tensor& tensor) {
  const std::string values = dispatch(tensor.dtype(), [&]<class T>(T) {
    const std::span stored = tensor.values<const T>();
    if constexpr (HalfFloat<T>) {
      return summary<float>(std::vector<float>(stored.begin(), stored.end()));
    } else {
      return summary(stored);
    }
  });
  fmt::print("{}: {} = {}\n", runtime::printable(name), runtime::type_text(tensor), values);
}

}  // namespace

void run_command(const Arguments& arguments) {
  check_outputs(arguments);
  const auto [model, inputs] = open_fed_model(arguments);
  require<UsageError>(
      !arguments.output || arguments.input || inputs.empty() || arguments.sample_inputs,
      "-o needs the inputs: give them with -i FILE.npz, or ask for the answers to random ones "
      "with --sample-inputs");
  const std::vector<Tensor> outputs =
      (arguments.seed ? model.with_seed(*arguments.seed) : model).stream().run(inputs);

  std::vector<std::pair<std::string, Tensor>> named;
  for (size_t i = 0; i < outputs.size(); ++i)
    named.emplace_back(model.outputs()[i].name, outputs[i]);
  if (arguments.output) {
    write_npz(*arguments.output, named);
  } else {
    for (const auto& [name, tensor] : named) print_summary(name, tensor);
  }
}

}  // namespace trivet::cli
