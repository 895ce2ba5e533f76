"""The baselines in int8. Each quantises the float model with its own best quantiser."""

import dataclasses
from pathlib import Path
from typing import ClassVar

import numpy as np

from trivet._compare import quantisers
from trivet._compare.engines import (
    BASELINES,
    Engine,
    Inputs,
    OpenVino,
    Outputs,
    Setup,
    StaticOpenVino,
    TunedOnnxRuntime,
)
from trivet._compare.worker import in_fresh_process


class _OnItsOwnFile(Engine):
    """Without calibration data in the setup, a static quantiser sees the first case's inputs."""

    quantises = True
    engine: ClassVar[type[Engine]]
    quantiser: ClassVar[quantisers.Quantiser]
    calibrates: ClassVar[bool] = True

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def begin_case(self, inputs: Inputs) -> None:
        if not hasattr(self, "loaded"):
            data = (self.setup.calibration or [inputs]) if self.calibrates else []
            path = in_fresh_process(self.quantiser, self.setup.path, data)
            self.loaded = self.engine(dataclasses.replace(self.setup, path=path))
        self.loaded.begin_case(inputs)

    def run(self, inputs: Inputs) -> Outputs:
        return self.loaded.run(inputs)


class DynamicInt8(_OnItsOwnFile):
    name, title = "onnxruntime-dynamic", "ONNX Runtime, dynamic"
    engine, quantiser, calibrates = TunedOnnxRuntime, quantisers.dynamic_int8, False


class StaticInt8(_OnItsOwnFile):
    name, title = "onnxruntime-qdq", "ONNX Runtime, QDQ"
    engine, quantiser = TunedOnnxRuntime, quantisers.static_int8


class Nncf(_OnItsOwnFile):
    name, title = "openvino-nncf", "OpenVINO, NNCF"
    engine, quantiser = OpenVino, quantisers.nncf_int8


class StaticNncf(Nncf):
    name, title = "openvino-nncf-static", "OpenVINO, NNCF static"
    engine = StaticOpenVino


class CTranslate2(Engine):
    name, title = "ctranslate2", "CTranslate2"
    quantises = True

    def __init__(self, setup: Setup) -> None:
        if not setup.model.startswith("hf:"):
            raise ValueError("CTranslate2 converts text encoders that are named hf:NAME")
        import ctranslate2
        from huggingface_hub import snapshot_download

        name = setup.model.removeprefix("hf:")
        files = ["*.json", "*.txt", "model.safetensors"]
        folder = name if Path(name).is_dir() else snapshot_download(name, allow_patterns=files)
        path = in_fresh_process(quantisers.ctranslate2_int8, Path(folder))
        self.view = ctranslate2.StorageView.from_array
        self.encoder = ctranslate2.Encoder(
            str(path), compute_type="int8_float32", intra_threads=setup.threads
        )

    def run(self, inputs: Inputs) -> Outputs:
        ids = inputs["input_ids"].astype(np.int32)
        lengths = inputs["attention_mask"].sum(axis=1, dtype=np.int32)
        result = self.encoder.forward_batch(self.view(ids), self.view(lengths))
        outputs = (result.last_hidden_state, result.pooler_output)
        return [np.array(output) for output in outputs if output is not None]


INT8_BASELINES: dict[str, type[Engine]] = {
    engine.name: engine for engine in (DynamicInt8, StaticInt8, Nncf, StaticNncf, CTranslate2)
}
ALL_BASELINES = BASELINES | INT8_BASELINES
