"""Other engines' own quantisers, each with its best settings. What they write is cached."""

import hashlib
import importlib.metadata
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trivet._compare.engines import Inputs, saturates_int8
from trivet._compare.exports import MODEL_FILE, cache_folder, draft_in

Calibration = Sequence[Inputs]


@dataclass(frozen=True)
class Quantiser:
    package: str
    write: Callable[[Path, Path, Calibration], None]  # Takes the source and the result.
    result: str = MODEL_FILE

    def __call__(self, source: Path, calibration: Calibration = ()) -> Path:
        version = importlib.metadata.version(self.package)
        inputs = [{name: array.tobytes() for name, array in x.items()} for x in calibration]
        state = (source.resolve(), source.stat().st_mtime_ns, version, saturates_int8(), inputs)
        digest = hashlib.sha256(repr(state).encode()).hexdigest()[:16]
        folder = cache_folder() / "quantised" / f"{self.write.__name__.strip('_')}-{digest}"
        if not folder.exists():
            with draft_in(folder.parent) as draft:
                self.write(source, draft / self.result, calibration)
                if not folder.exists():  # Another engine's process may have been quicker.
                    draft.rename(folder)
        return folder / self.result


def _without_inner_shapes(source: Path) -> Any:
    """The quantiser transposes some weights, and then trips over the shapes noted for them."""
    import onnx

    model = onnx.load(source)
    del model.graph.value_info[:]
    return model


def _dynamic(source: Path, result: Path, _: Calibration) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(
        _without_inner_shapes(source), result, per_channel=True, reduce_range=saturates_int8()
    )


def _quantise_static(model: Any, result: Path, calibration: Calibration, **options: Any) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        left = iter(calibration)

        def get_next(self) -> Inputs | None:
            return next(self.left, None)

    # Neither has an integer kernel to gain by.
    kinds = {"BatchNormalization", "Softmax"}
    if any(node.op_type == "BatchNormalization" for node in model.graph.node):
        kinds.add("Concat")  # OpenVINO crashes on DenseNet's, if they are quantised.
    in_float = [node.name for node in model.graph.node if node.op_type in kinds]
    quantization.quantize_static(model, result, Reader(), nodes_to_exclude=in_float, **options)


def _by_channel(source: Path, result: Path, calibration: Calibration, **options: Any) -> None:
    from onnxruntime import quantization

    model = _without_inner_shapes(source)
    if all(node.op_type != "Conv" for node in model.graph.node):
        # Rounding a transformer's residuals, masks and norms too would ruin its answers.
        options["op_types_to_quantize"] = layers = ["Gemm", "MatMul"]
        options["extra_options"] = {"OpTypesToExcludeOutputQuantization": layers}
    unsigned = quantization.QuantType.QUInt8
    _quantise_static(
        model, result, calibration, per_channel=True, activation_type=unsigned, **options
    )


def _static(source: Path, result: Path, calibration: Calibration) -> None:
    _by_channel(source, result, calibration, reduce_range=saturates_int8())


def _full_range(source: Path, result: Path, calibration: Calibration) -> None:
    _by_channel(source, result, calibration)


def _defaults(source: Path, result: Path, calibration: Calibration) -> None:
    _quantise_static(_without_inner_shapes(source), result, calibration)


def _four_bits(source: Path, result: Path, accuracy_level: int | None) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    # It would print a line for every node.
    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.WARNING)
    quantiser = MatMulNBitsQuantizer(
        _without_inner_shapes(source),
        block_size=32,
        is_symmetric=True,
        accuracy_level=accuracy_level,
    )
    quantiser.process()
    quantiser.model.save_model_to_file(str(result))


def _w4a8(source: Path, result: Path, _: Calibration) -> None:
    _four_bits(source, result, accuracy_level=4)


def _w4a32(source: Path, result: Path, _: Calibration) -> None:
    _four_bits(source, result, accuracy_level=None)


def _nncf(source: Path, result: Path, calibration: Calibration) -> None:
    import nncf
    import openvino

    model = openvino.Core().read_model(source)
    is_transformer = all(op.get_type_name() != "Convolution" for op in model.get_ops())
    quantised = nncf.quantize(
        model,
        nncf.Dataset([dict(inputs) for inputs in calibration]),
        subset_size=len(calibration),
        model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
    )
    openvino.save_model(quantised, result, compress_to_fp16=False)


def _ctranslate2(checkpoint: Path, result: Path, _: Calibration) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(str(checkpoint)).convert(str(result), quantization="int8")


dynamic_int8 = Quantiser("onnxruntime", _dynamic)
static_int8 = Quantiser("onnxruntime", _static)
full_range_int8 = Quantiser("onnxruntime", _full_range)
default_int8 = Quantiser("onnxruntime", _defaults)
int4_with_int8_inputs = Quantiser("onnxruntime", _w4a8)
int4_with_float_inputs = Quantiser("onnxruntime", _w4a32)
nncf_int8 = Quantiser("nncf", _nncf, "model.xml")
ctranslate2_int8 = Quantiser("ctranslate2", _ctranslate2, "model")
