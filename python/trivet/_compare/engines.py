"""How each engine is set up for a benchmark: for low latency, on the given number of threads."""

import copy
import glob
import json
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

import trivet
from trivet._compare.names import MXNET_SUFFIX, is_mxnet, is_named

# Both report their use over the network, unless they find this when they are imported.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

AVX2_TARGETS = ("cpu:avx2", "cpu:core-avx2", "cpu:haswell")
# For oneDNN under its three names, MKL and OpenBLAS.
_HELD_TO_AVX2 = {
    **{f"{name}_MAX_CPU_ISA": "AVX2" for name in ("ONEDNN", "DNNL", "MKLDNN")},
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}

Inputs = Mapping[str, NDArray[Any]]
Outputs = Sequence[ArrayLike]


def saturates_int8() -> bool:
    """Whether this is an x86 without VNNI, where the baselines' int8 products can saturate."""
    features = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    return "sse2" in features and "vnni" not in features


@dataclass(frozen=True)
class Setup:
    """What every engine is given. `options` are keywords of `trivet.compile`."""

    model: str
    path: Path
    threads: int
    options: Mapping[str, Any] = field(default_factory=dict)
    via: str = "onnx"  # or "torch", for Trivet to take a named model from PyTorch directly
    batch: int | None = None  # if all cases have the same
    calibration: Sequence[Inputs] = ()  # for the baselines that quantise statically


class Engine(ABC):
    """An engine with a model loaded, which serves one case after another."""

    name: ClassVar[str]  # for the command line and CSV files
    title: ClassVar[str]
    quantises: ClassVar[bool] = False  # whether it makes an int8 model of the one that it is given

    @abstractmethod
    def __init__(self, setup: Setup) -> None: ...

    def begin_case(self, inputs: Inputs) -> None:  # noqa: B027
        """Frees what earlier cases have left, and compiles for these sizes if the engine must."""

    @abstractmethod
    def run(self, inputs: Inputs) -> Outputs:
        """The call that a user makes. It returns the outputs, in the model's order."""


class Trivet(Engine):
    name, title = "trivet", "Trivet"

    def __init__(self, setup: Setup) -> None:
        trivet.set_num_threads(setup.threads)
        if setup.path.suffix.lower() == ".trivet":
            self.model = trivet.load(setup.path)
        elif setup.via == "torch":
            from trivet._compare.networks import compile_network

            self.model = compile_network(setup.model, setup.batch, **setup.options)
        else:
            self.model = trivet.compile(setup.path, **setup.options)

    def begin_case(self, inputs: Inputs) -> None:
        self.model = copy.copy(self.model)  # An arena never shrinks, and a copy has none.

    def run(self, inputs: Inputs) -> Outputs:
        return list(self.model.run(inputs).values())


class OnnxRuntime(Engine):
    name, title = "onnxruntime", "ONNX Runtime"
    disabled_optimizers: ClassVar[Sequence[str]] = ()
    avoids_saturation: ClassVar[bool] = True  # That makes its int8 far slower, even with VNNI.

    def __init__(self, setup: Setup) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = setup.threads
        options.inter_op_num_threads = 1
        if self.avoids_saturation and saturates_int8():
            options.add_session_config_entry("session.x64quantprecision", "1")
        self.session = onnxruntime.InferenceSession(
            setup.path,
            options,
            ["CPUExecutionProvider"],
            disabled_optimizers=self.disabled_optimizers,
        )

    def begin_case(self, inputs: Inputs) -> None:
        import onnxruntime

        options = onnxruntime.RunOptions()  # Its arena shrinks only at the end of a run.
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        self.session.run(None, inputs, options)

    def run(self, inputs: Inputs) -> Outputs:
        outputs: Outputs = self.session.run(None, inputs)
        return outputs


class TunedOnnxRuntime(OnnxRuntime):
    name, title = "onnxruntime-tuned", "ONNX Runtime, tuned"
    # That kernel can be slower than the two that it replaces, by a tenth of an encoder's time.
    disabled_optimizers = ("SkipLayerNormFusion",)
    avoids_saturation = False


class OpenVino(Engine):
    name, title = "openvino", "OpenVINO"

    def __init__(self, setup: Setup) -> None:
        if setup.options.get("target") in AVX2_TARGETS:
            os.environ.update(_HELD_TO_AVX2)
        import openvino

        self.setup, self.core = setup, openvino.Core()
        self.compile(setup.path)

    def compile(self, source: Any) -> None:
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",  # It would pick bf16 where the CPU has it.
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": self.setup.threads,
            "ENABLE_HYPER_THREADING": True,  # It would use at most one thread of each core.
        }
        self.model = self.core.compile_model(source, "CPU", settings)
        self.request = self.model.create_infer_request()

    def begin_case(self, inputs: Inputs) -> None:
        self.request = self.model.create_infer_request()
        self.model.release_memory()

    def run(self, inputs: Inputs) -> Outputs:
        outputs: Outputs = self.request.infer(inputs, share_inputs=True).to_tuple()
        return outputs


class StaticOpenVino(OpenVino):
    name, title = "openvino-static", "OpenVINO, static"

    def begin_case(self, inputs: Inputs) -> None:
        graph = self.core.read_model(self.setup.path)
        graph.reshape({name: list(array.shape) for name, array in inputs.items()})
        self.compile(graph)


class PyTorch(Engine):
    name, title = "torch", "PyTorch"

    def __init__(self, setup: Setup) -> None:
        if not is_named(setup.model):
            raise ValueError("PyTorch runs named models, not files")
        import torch

        from trivet._compare.networks import load_network

        torch.set_num_threads(setup.threads)
        self.forward = self.network = load_network(setup.model)

    def run(self, inputs: Inputs) -> Outputs:
        import torch

        with torch.inference_mode():
            tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
            return [output.numpy() for output in self.forward(**tensors)]


class Inductor(PyTorch):
    name, title = "inductor", "Inductor"

    def begin_case(self, inputs: Inputs) -> None:
        import torch

        torch.compiler.reset()  # Past eight shapes, it would fall back to eager mode.
        options = {
            "freezing": True,  # The weights are constants, which it may fold and pack.
            "compile_threads": 1,  # A pool of compilers would not stop with this process.
        }
        self.forward = torch.compile(self.network, dynamic=False, options=options)


class MxNet(Engine):
    name, title = "mxnet", "MXNet"

    def __init__(self, setup: Setup) -> None:
        if not is_mxnet(setup.model):
            raise ValueError("MXNet runs its own -symbol.json files")
        os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(setup.threads)
        if setup.options.get("target") in AVX2_TARGETS:
            os.environ.update(_HELD_TO_AVX2)
        import mxnet

        warnings.filterwarnings("ignore", "Cannot decide type")  # Of inputs, which bring theirs.
        graph = json.loads(setup.path.read_bytes())
        self.path, self.array = setup.path, mxnet.nd.array
        if graph.get("attrs", {}).get("is_np_shape", [0])[-1]:
            mxnet.npx.set_np()
            self.array = mxnet.np.array

    def begin_case(self, inputs: Inputs) -> None:
        import mxnet

        prefix = glob.escape(self.path.name[: -len(MXNET_SUFFIX)])
        epochs = self.path.parent.glob(f"{prefix}-{'[0-9]' * 4}.*")
        params = [str(x) for x in epochs if x.suffix.lower() == ".params"]
        if len(params) > 1:
            raise ValueError("the weights of several epochs lie beside the graph: keep one")
        self.labels = self.made_up_labels(mxnet.sym.load(str(self.path)), inputs)
        self.block = mxnet.gluon.SymbolBlock.imports(
            str(self.path), [*inputs, *self.labels], *params
        )
        self.prepare(inputs)

    def made_up_labels(self, symbol: Any, inputs: Inputs) -> dict[str, Any]:
        """A loss wants its label, although inference does not read it."""
        names = symbol.list_arguments()
        if not (
            labels := [name for name in names if name.endswith("label") and name not in inputs]
        ):
            return {}
        shapes, *_ = symbol.infer_shape(**{name: array.shape for name, array in inputs.items()})
        return {name: self.array(np.zeros(shapes[names.index(name)])) for name in labels}

    def prepare(self, inputs: Inputs) -> None:
        self.block.hybridize(static_alloc=True, static_shape=True)

    def arrays(self, inputs: Inputs) -> list[Any]:
        given = [self.array(array, dtype=array.dtype) for array in inputs.values()]
        return [*given, *self.labels.values()]

    def run(self, inputs: Inputs) -> Outputs:
        outputs = self.block(*self.arrays(inputs))
        return [x.asnumpy() for x in (outputs if isinstance(outputs, list | tuple) else [outputs])]


class TunedMxNet(MxNet):
    name, title = "mxnet-tuned", "MXNet, tuned"

    def prepare(self, inputs: Inputs) -> None:
        """Has oneDNN fuse what it can."""
        arrays = self.arrays(inputs)
        self.block.optimize_for(*arrays, backend="MKLDNN", static_alloc=True, static_shape=True)


class Tvm(Engine):
    """Through Relax's ONNX front end. It schedules nothing on a CPU until it is tuned."""

    name, title = "tvm", "TVM, untuned"

    def __init__(self, setup: Setup) -> None:
        os.environ["TVM_NUM_THREADS"] = str(setup.threads)
        import tvm

        cpu = tvm.target.codegen.llvm_get_system_cpu()
        self.path, self.target = setup.path, tvm.target.Target({"kind": "llvm", "mcpu": cpu})

    def begin_case(self, inputs: Inputs) -> None:
        import tvm
        from tvm import relax
        from tvm.relax.frontend.onnx import from_onnx

        module = from_onnx(_with_fixed_sizes(self.path, inputs))
        module = relax.transform.DecomposeOpsForInference()(module)
        with self.target:
            module = relax.get_pipeline("zero")(module)  # Folds constants and fuses operators.
        self.main = relax.VirtualMachine(tvm.compile(module, self.target), tvm.cpu())["main"]

    def run(self, inputs: Inputs) -> Outputs:
        from tvm.runtime import Tensor, tensor

        outputs = self.main(*map(tensor, inputs.values()))
        return [
            output.numpy() for output in ([outputs] if isinstance(outputs, Tensor) else outputs)
        ]


def _with_fixed_sizes(path: Path, inputs: Inputs) -> Any:
    """The model with its shape arithmetic folded away, since Relax loses track of sizes in it."""
    import onnx
    import onnxscript.optimizer

    model = onnx.load(path)
    for tensor in model.graph.input:
        if tensor.name in inputs:
            shape = tensor.type.tensor_type.shape
            for axis, size in zip(shape.dim, inputs[tensor.name].shape, strict=True):
                axis.dim_value = size
    return onnxscript.optimizer.optimize(model)


BASELINES: dict[str, type[Engine]] = {
    engine.name: engine
    for engine in (
        OnnxRuntime,
        TunedOnnxRuntime,
        OpenVino,
        StaticOpenVino,
        PyTorch,
        Inductor,
        MxNet,
        TunedMxNet,
        Tvm,
    )
}
# A summary goes by these: their kernels are written by hand, and they read the same file.
SUMMARY_BASELINES = (OnnxRuntime, TunedOnnxRuntime, OpenVino, StaticOpenVino, MxNet, TunedMxNet)
