#include "driver/samples.h"

#include <algorithm>
#include <cmath>

#include "io/npz.h"
#include "io/source_files.h"
#include "ir/graph/constant.h"

namespace trivet {
namespace {

using Streams = std::map<std::string, ArrayStream>;

/// Cuts arrays that have all their samples along the first axis. Where they have the rank of their
/// input, that axis is its batch. Otherwise it is one more.
class Stack {
 public:
  Stack(Streams arrays, const Model& model) : arrays_(std::move(arrays)) {
    const std::vector<TensorInfo>& inputs = model.inputs();
    for (const auto& [name, array] : arrays_) {
      const std::string& wanted = arrays_.size() == 1 && inputs.size() == 1 ? inputs[0].name : name;
      const auto input = std::ranges::find(inputs, wanted, &TensorInfo::name);
      require<InputError>(input != inputs.end(), "calibration has {}, which is not an input",
                          quote(name));
      require<InputError>(!array.shape().empty(), "calibration has no axis of samples in {}",
                          quote(name));
      cut(name, array.shape(), *input);
    }
  }

  int64_t count() const { return count_.value_or(0); }

  std::optional<NamedTensors> next() {
    if (taken_++ == count()) return std::nullopt;
    NamedTensors sample;
    for (auto& [name, array] : arrays_) sample[cuts_[name].input] = array.take(cuts_[name].shape);
    return sample;
  }

 private:
  struct Cut {
    std::string input;
    std::vector<int64_t> shape;
  };

  void cut(const std::string& name, std::vector<int64_t> shape, const TensorInfo& input) {
    int64_t count = shape[0];
    if (shape.size() == input.shape.size() + 1) {
      shape.erase(shape.begin());
    } else {
      const int64_t* fixed =
          input.shape.empty() ? nullptr : std::get_if<int64_t>(input.shape.data());
      shape[0] = fixed != nullptr ? std::max<int64_t>(*fixed, 1) : 1;
      require<InputError>(
          count % shape[0] == 0,
          "calibration sample {} is incomplete: the {} rows of {} do not divide into batches of {}",
          count / shape[0], count, quote(name), shape[0]);
      count /= shape[0];
    }
    require<InputError>(
        count_.value_or(count) == count,
        "calibration sample {} is incomplete: {} has {} samples, and another array {}",
        std::min(count, this->count()), quote(name), count, this->count());
    count_ = count;
    cuts_[name] = {input.name, std::move(shape)};
  }

  Streams arrays_;
  std::map<std::string, Cut> cuts_;
  std::optional<int64_t> count_;
  int64_t taken_ = 0;
};

Streams streams_of(const Calibration& calibration) {
  if (!calibration.file.empty()) return stream_npz(calibration.file);
  Streams arrays;
  for (const auto& [name, tensor] : calibration.stacked) arrays.emplace(name, tensor);
  return arrays;
}

std::vector<Tensor> checked_inputs(NamedTensors sample, const Model& model) {
  if (sample.contains("")) {
    require<InputError>(model.inputs().size() == 1,
                        "it must be a dict, since the model has {} inputs", model.inputs().size());
    sample = {{model.inputs()[0].name, sample.at("")}};
  }
  for (const auto& [name, tensor] : sample) {
    require<InputError>(is_finite(tensor), "{} has a NaN or an infinity", quote(name));
  }
  const auto is_empty = [](const auto& entry) { return entry.second.size() == 0; };
  require<InputError>(!std::ranges::all_of(sample, is_empty), "it is empty");
  return model.order_inputs(sample);
}

}  // namespace

bool is_finite(const Tensor& tensor) {
  if (tensor.dtype() == DType::F64)
    return std::ranges::all_of(tensor.values<double>(), [](double x) { return std::isfinite(x); });
  return !is_float(tensor.dtype()) || std::isfinite(Constant(tensor).cast(DType::F32).bound());
}

void for_samples(const Calibration& calibration, const Model& model,
                 const std::function<void(const std::vector<Tensor>&)>& visit) {
  Stack stack(streams_of(calibration), model);
  const auto after_reading = make_trimmer();
  int64_t done = 0;
  for (;; ++done) {
    try {
      const std::optional<NamedTensors> sample =
          calibration.next ? calibration.next() : stack.next();
      if (!sample) break;
      visit(checked_inputs(*sample, model));
      for (const auto& [name, tensor] : *sample)
        after_reading(static_cast<int64_t>(tensor.bytes()));
    } catch (const InputError& error) {
      fail<InputError>("calibration sample {}: {}", done, error.what());
    }
    if (calibration.progress) calibration.progress(done + 1, stack.count());
  }
  require<InputError>(done > 0, "calibration is empty: it has no sample 0");
}

}  // namespace trivet
