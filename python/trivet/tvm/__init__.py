"""Apache TVM's interface of the Relay era, over Trivet's. See docs/guide/from-tvm.md."""

from trivet.tvm import contrib, nd, relay, runtime, target, te, testing, transform
from trivet.tvm._advice import advise
from trivet.tvm._devices import context, cpu, cuda, device, gpu
from trivet.tvm._module import IRModule

__all__ = [
    "IRModule",
    "context",
    "contrib",
    "cpu",
    "cuda",
    "device",
    "gpu",
    "nd",
    "relay",
    "runtime",
    "target",
    "te",
    "testing",
    "transform",
]
__getattr__ = advise(__name__)
