// Running a model from Python: without the GIL, and open to Ctrl-C.
#pragma once

#include "arrays.h"

namespace trivet::python {

/// Lets Python's signal handlers run between kernels. The GIL must be released by then.
RunOptions interruptible(const Arrays& arrays = {});

// A runner is a Model or a Stream.

/// `model.run(inputs)`: a dict of outputs, in the model's order.
template <class Runner>
nb::dict run(Runner& runner, nb::handle inputs);

/// `model(*args, **kwargs)`: a tuple of outputs, or the only one.
template <class Runner>
nb::object call(Runner& runner, const nb::args& args, const nb::kwargs& kwargs);

BenchmarkResult benchmark(const Model& model, nb::handle inputs, int number, int repeat,
                          double min_repeat_ms, int warmup);

}  // namespace trivet::python
