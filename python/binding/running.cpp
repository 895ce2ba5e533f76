#include "running.h"

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "platform/process.h"

namespace trivet::python {
namespace {

/// Lets Python's signal handlers run, and so raise KeyboardInterrupt. It is called between
/// kernels, so it mostly just reads the cheapest clock there is.
class SignalPoll {
 public:
  void operator()() {
    if (coarse_milliseconds() < due_ms_) return;
    // Handlers run only on the main thread. Any other would wait for the GIL in vain.
    if (is_main_thread()) {
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
    due_ms_ = coarse_milliseconds() + interval_ms;
  }

 private:
  static constexpr int64_t interval_ms = 100;

  int64_t due_ms_ = coarse_milliseconds() + interval_ms;
};

const Model& model_of(const Model* model) { return *model; }
const Model& model_of(const Stream* stream) { return stream->model(); }

std::vector<Tensor> run_without_gil(auto& runner, const std::vector<Tensor>& inputs,
                                    const Arrays& arrays) {
  const nb::gil_scoped_release released;
  return runner.run(inputs, interruptible(arrays));
}

std::vector<Tensor> bind_arguments(const Model& model, const nb::args& args,
                                   const nb::kwargs& kwargs, Arrays& arrays) {
  const std::vector<TensorInfo>& declared = model.inputs();
  if (args.size() > declared.size()) {
    throw InputError("too many inputs: the model takes " + std::to_string(declared.size()) +
                     ", and " + std::to_string(args.size()) + " were given");
  }
  std::vector<Tensor> inputs;
  inputs.reserve(args.size());
  for (size_t i = 0; i < args.size(); ++i) {
    inputs.push_back(arrays.to_tensor(declared[i].name, args[i]));
  }
  if (inputs.size() == declared.size() && kwargs.empty()) return inputs;

  NamedTensors named = arrays.to_tensors(kwargs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!named.emplace(declared[i].name, inputs[i]).second) {
      throw InputError("input \"" + declared[i].name + "\" was given by position and by name");
    }
  }
  return model.order_inputs(named);
}

}  // namespace

RunOptions interruptible(const Arrays& arrays) {
  return {.poll = SignalPoll(), .stream = arrays.stream()};
}

template <class Runner>
nb::dict run(Runner& runner, nb::handle inputs) {
  const Model& model = model_of(&runner);
  Arrays arrays;
  std::vector<Tensor> outputs =
      run_without_gil(runner, model.order_inputs(arrays.to_tensors(inputs)), arrays);
  nb::dict named;
  for (size_t i = 0; i < outputs.size(); ++i) {
    named[model.outputs()[i].name.c_str()] = arrays.to_array(std::move(outputs[i]));
  }
  return named;
}

template <class Runner>
nb::object call(Runner& runner, const nb::args& args, const nb::kwargs& kwargs) {
  const Model& model = model_of(&runner);
  Arrays arrays;
  std::vector<Tensor> outputs =
      run_without_gil(runner, bind_arguments(model, args, kwargs, arrays), arrays);
  if (outputs.size() == 1) return arrays.to_array(std::move(outputs[0]));
  nb::list results;
  for (Tensor& output : outputs) results.append(arrays.to_array(std::move(output)));
  return nb::tuple(results);
}

template nb::dict run(Model&, nb::handle);
template nb::dict run(Stream&, nb::handle);
template nb::object call(Model&, const nb::args&, const nb::kwargs&);
template nb::object call(Stream&, const nb::args&, const nb::kwargs&);

BenchmarkResult benchmark(const Model& model, nb::handle inputs, int number, int repeat,
                          double min_repeat_ms, int warmup) {
  Arrays arrays;
  const std::vector<Tensor> tensors = model.order_inputs(arrays.to_tensors(inputs));
  const nb::gil_scoped_release released;
  return model.benchmark(tensors, {.number = number,
                                   .repeat = repeat,
                                   .min_repeat_ms = min_repeat_ms,
                                   .warmup = warmup,
                                   .run = interruptible(arrays)});
}

}  // namespace trivet::python
