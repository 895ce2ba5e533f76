"""A perceptron through TVM's two ways to run a module. Neither compiles more than once."""

import timeit

import numpy as np

from trivet import tvm
from trivet.tvm import relay
from trivet.tvm.contrib import graph_executor

mod, params = relay.testing.mlp.get_workload(batch_size=1)
image = tvm.nd.array(np.random.default_rng(0).random((1, 1, 28, 28), dtype=np.float32))

executor = relay.create_executor("graph", mod, tvm.cpu(), "llvm")  # Its weights stay inputs.
built = graph_executor.GraphModule(relay.build(mod, "llvm", params=params)["default"](tvm.cpu()))
built.run(data=image)
answer = executor.evaluate()(image, **params)
tvm.testing.assert_allclose(answer.numpy(), built.get_output(0).numpy(), rtol=1e-5, atol=1e-6)

calls = {"evaluate": lambda: executor.evaluate()(image, **params), "run": built.run}
for name, call in calls.items():
    print(f"{name}: {min(timeit.repeat(call, number=1000, repeat=5)) * 1e3:.1f} us")
