"""Vision networks on the graph executor and on the VM, through TVM's calls: equal, and timed."""

import sys
from functools import partial

import numpy as np

from trivet import tvm
from trivet.tvm import relay
from trivet.tvm.contrib import graph_executor

FAMILIES = "mlp vgg resnet squeezenet inception_v3 dqn dcgan mobilenet densenet"
WORKLOADS = {
    **{name: getattr(relay.testing, name).get_workload for name in FAMILIES.split()},
    "mobilenet_nhwc": partial(
        relay.testing.mobilenet.get_workload, image_shape=(224, 224, 3), layout="NHWC"
    ),
}

device = tvm.cpu()
for name in sys.argv[1:] or WORKLOADS:
    mod, params = WORKLOADS[name](batch_size=1)
    planned = graph_executor.GraphModule(relay.build(mod, "llvm", params=params)["default"](device))
    machine = tvm.runtime.vm.VirtualMachine(relay.vm.compile(mod, "llvm", params=params), device)

    data = np.random.default_rng(0).random(planned.get_input("data").shape, dtype=np.float32)
    planned.run(data=data)
    tvm.testing.assert_allclose(
        machine.run(data).numpy(), planned.get_output(0).numpy(), 1e-5, 1e-5
    )

    timings = {
        "graph": planned.module.time_evaluator("run", device, number=1, repeat=10)(),
        "VM": machine.module.time_evaluator("invoke", device, number=1, repeat=10)("main", data),
    }
    print(name, *(f"{key} {t.mean * 1e3:.3f} ± {t.std * 1e3:.3f} ms" for key, t in timings.items()))
