#include <algorithm>
#include <deque>
#include <new>

#include "runtime/dlpack.h"
#include "support/error.h"
#include "trivet/generator.hpp"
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

struct TrivetStream {
  trivet::Stream stream;
};

struct TrivetGenerator {
  trivet::Generator generator;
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

/// `owner` names the argument that the model is from.
TrivetStatus run_into(const Model* model, std::string_view owner, std::span<const DLTensor> inputs,
                      std::span<DLManagedTensor*> outputs,
                      const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& run) {
  return status_of([&] {
    require_given(static_cast<const void*>(outputs.data()), "outputs", outputs.size());
    std::ranges::fill(outputs, nullptr);
    require_given(model, owner);
    require_given(inputs.data(), "inputs", inputs.size());
    require<InputError>(outputs.size() == model->outputs().size(),
                        "output_count is {}, but the model gives {}", outputs.size(),
                        model->outputs().size());
    hand_over(run(borrow(*model, inputs)), outputs);
  });
}

template <class Handle>
TrivetStatus create(const TrivetModel* model, Handle** handle, std::string_view name,
                    const auto& make) {
  return status_of([&] {
    require_given(static_cast<const void*>(handle), name);
    *handle = nullptr;
    require_given(model, "model");
    *handle = new Handle{make()};
  });
}

Sampling to_sampling(const TrivetSampling& x) {
  return {.max_new_tokens = x.max_new_tokens == -1 ? std::nullopt : std::optional(x.max_new_tokens),
          .temperature = x.temperature,
          .top_k = x.top_k,
          .top_p = x.top_p,
          .min_p = x.min_p,
          .repetition_penalty = x.repetition_penalty,
          .seed = x.seed == -1 ? std::nullopt : std::optional<uint64_t>(x.seed),
          .ignore_eos = x.ignore_eos != 0,
          .speculate = x.speculate != 0};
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

TrivetStatus trivet_entry(const TrivetModel* model, const char* name, TrivetModel** entry) {
  return create(model, entry, "entry", [&] {
    require_given(name, "name");
    Model other = model->model.entry(name);
    other.prepare();
    return other;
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
  return run_into(model == nullptr ? nullptr : &model->model, "model", {inputs, input_count},
                  {outputs, output_count},
                  [&](const std::vector<Tensor>& tensors) { return model->model.run(tensors); });
}

TrivetStatus trivet_stream_create(const TrivetModel* model, TrivetStream** stream) {
  return create(model, stream, "stream", [&] { return model->model.stream(); });
}

TrivetStatus trivet_stream_run(TrivetStream* stream, const DLTensor* inputs, size_t input_count,
                               DLManagedTensor** outputs, size_t output_count) {
  return run_into(stream == nullptr ? nullptr : &stream->stream.model(), "stream",
                  {inputs, input_count}, {outputs, output_count},
                  [&](const std::vector<Tensor>& tensors) { return stream->stream.run(tensors); });
}

TrivetStatus trivet_stream_reset(TrivetStream* stream) {
  return status_of([&] {
    require_given(stream, "stream");
    stream->stream.reset();
  });
}

void trivet_stream_free(TrivetStream* stream) { delete stream; }

TrivetStatus trivet_generator_create(const TrivetModel* model, TrivetGenerator** generator) {
  return create(model, generator, "generator", [&] { return Generator(model->model); });
}

TrivetSampling trivet_generator_defaults(const TrivetGenerator* generator) {
  const Sampling& x = generator->generator.defaults();
  return {x.max_new_tokens.value_or(-1),
          x.temperature,
          x.top_k,
          x.top_p,
          x.min_p,
          x.repetition_penalty,
          -1,
          0,
          1};
}

TrivetStatus trivet_generate(const TrivetGenerator* generator, const int64_t* prompt, size_t length,
                             const TrivetSampling* sampling, int (*take)(int64_t id, void* context),
                             void* context, TrivetFinish* finish) {
  return status_of([&] {
    require_given(generator, "generator");
    require_given(prompt, "prompt", length);
    require_given(reinterpret_cast<const void*>(take), "take");
    Generation text = generator->generator.start(
        {prompt, length}, to_sampling(sampling ? *sampling : trivet_generator_defaults(generator)));
    for (auto id = text.next(); id && take(*id, context) != 0;) id = text.next();
    if (finish == nullptr) return;
    *finish = text.finish() == Finish::Length ? TRIVET_FINISH_LENGTH : TRIVET_FINISH_STOP;
  });
}

void trivet_generator_free(TrivetGenerator* generator) { delete generator; }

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
