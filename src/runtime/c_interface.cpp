#include <algorithm>
#include <deque>
#include <new>

#include "runtime/dlpack.h"
#include "support/error.h"
#include "trivet/model.hpp"
#include "trivet/runtime.h"

namespace trivet {
namespace {

/// A model's inputs or its outputs, as C sees them. It points into the list that it is made from.
class Ports {
 public:
  explicit Ports(const std::vector<TensorInfo>& tensors) {
    for (const TensorInfo& tensor : tensors) {
      Port& port = ports_.emplace_back();
      for (const Size& size : tensor.shape) {
        const auto* name = std::get_if<std::string>(&size);
        port.shape.push_back(name != nullptr ? -1 : std::get<int64_t>(size));
        port.dim_names.push_back(name != nullptr ? name->c_str() : nullptr);
      }
      port.info = {tensor.name.c_str(), runtime::to_dlpack(tensor.dtype),
                   static_cast<int32_t>(port.shape.size()), port.shape.data(),
                   port.dim_names.data()};
    }
  }

  const TrivetTensorInfo* at(size_t position) const {
    return position < ports_.size() ? &ports_[position].info : nullptr;
  }

 private:
  struct Port {
    std::vector<int64_t> shape;
    std::vector<const char*> dim_names;
    TrivetTensorInfo info{};
  };

  std::deque<Port> ports_;
};

}  // namespace
}  // namespace trivet

struct TrivetModel {
  trivet::Model model;
  std::string target = model.info().target;
  trivet::Ports inputs{model.inputs()};
  trivet::Ports outputs{model.outputs()};
};

namespace trivet {
namespace {

thread_local std::string last_error;

TrivetStatus failure(TrivetStatus status, const char* message) noexcept try {
  last_error = message;
  return status;
} catch (const std::bad_alloc&) {
  last_error.clear();
  return status;
}

/// No exception may cross into C.
TrivetStatus status_of(const auto& action) noexcept try {
  action();
  return TRIVET_OK;
} catch (const ModelError& error) {
  return failure(TRIVET_MODEL_ERROR, error.what());
} catch (const InputError& error) {
  return failure(TRIVET_INPUT_ERROR, error.what());
} catch (const DeviceError& error) {
  return failure(TRIVET_DEVICE_ERROR, error.what());
} catch (const FileError& error) {
  return failure(TRIVET_FILE_ERROR, error.what());
} catch (const std::bad_alloc&) {
  return failure(TRIVET_OUT_OF_MEMORY, "out of memory");
} catch (const std::exception& error) {
  return failure(TRIVET_INTERNAL_ERROR, error.what());
}

void require_given(const void* argument, std::string_view name, size_t count = 1) {
  require<InputError>(argument != nullptr || count == 0, "the argument {} is null", quote(name));
}

TrivetStatus load_into(TrivetModel** model, const char* device, const auto& load) {
  return status_of([&] {
    require_given(model, "model");
    *model = nullptr;
    Model loaded = load(LoadOptions{.device = device != nullptr ? device : ""});
    loaded.prepare();
    *model = new TrivetModel{std::move(loaded)};
  });
}

std::vector<Tensor> borrow(const Model& model, std::span<const DLTensor> inputs) {
  require<InputError>(inputs.size() == model.inputs().size(),
                      "input_count is {}, but the model takes {}", inputs.size(),
                      model.inputs().size());
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  try {
    for (const DLTensor& input : inputs) tensors.push_back(runtime::from_dlpack(input));
  } catch (const InputError& error) {
    fail<InputError>("input {}: {}", quote(model.inputs()[tensors.size()].name), error.what());
  }
  return tensors;
}

void hand_over(std::vector<Tensor> tensors, std::span<DLManagedTensor*> outputs) try {
  for (size_t i = 0; i < tensors.size(); ++i)
    outputs[i] = runtime::to_dlpack(std::move(tensors[i]));
} catch (const std::bad_alloc&) {
  for (DLManagedTensor*& output : outputs) {
    if (output != nullptr) output->deleter(output);
    output = nullptr;
  }
  throw;
}

}  // namespace
}  // namespace trivet

using namespace trivet;

TrivetStatus trivet_load(const char* path, const char* device, TrivetModel** model) {
  return load_into(model, device, [&](const LoadOptions& options) {
    require_given(path, "path");
    return load(path, options);
  });
}

TrivetStatus trivet_load_bytes(const void* artifact, size_t bytes, const char* device,
                               TrivetModel** model) {
  return load_into(model, device, [&](const LoadOptions& options) {
    require_given(artifact, "artifact", bytes);
    return load(std::span(static_cast<const std::byte*>(artifact), bytes), options);
  });
}

void trivet_free(TrivetModel* model) { delete model; }

const char* trivet_target(const TrivetModel* model) { return model->target.c_str(); }

size_t trivet_input_count(const TrivetModel* model) { return model->model.inputs().size(); }
size_t trivet_output_count(const TrivetModel* model) { return model->model.outputs().size(); }

const TrivetTensorInfo* trivet_input(const TrivetModel* model, size_t position) {
  return model->inputs.at(position);
}

const TrivetTensorInfo* trivet_output(const TrivetModel* model, size_t position) {
  return model->outputs.at(position);
}

TrivetStatus trivet_run(const TrivetModel* model, const DLTensor* inputs, size_t input_count,
                        DLManagedTensor** outputs, size_t output_count) {
  return status_of([&] {
    require_given(static_cast<const void*>(outputs), "outputs", output_count);
    std::fill_n(outputs, output_count, nullptr);
    require_given(model, "model");
    require_given(inputs, "inputs", input_count);
    require<InputError>(output_count == trivet_output_count(model),
                        "output_count is {}, but the model gives {}", output_count,
                        trivet_output_count(model));
    hand_over(model->model.run(borrow(model->model, {inputs, input_count})),
              {outputs, output_count});
  });
}

TrivetStatus trivet_set_seed(TrivetModel* model, uint64_t seed) {
  return status_of([&] {
    require_given(model, "model");
    model->model = model->model.with_seed(seed);
  });
}

TrivetStatus trivet_set_num_threads(int count) {
  return status_of([&] { set_num_threads(count); });
}

const char* trivet_last_error() { return last_error.c_str(); }
