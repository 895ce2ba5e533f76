"""Ways to turn a list of texts into vectors, each as its users would have it."""

import json
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import trivet
from trivet._compare import engines, quantisers
from trivet._compare.engines import Inputs, Setup
from trivet._compare.exports import model_file
from trivet._compare.worker import in_fresh_process
from trivet._hub import local_path

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Job:
    """The model pools by the mean. `calibration` has other texts than those that are timed."""

    model: str
    texts: Sequence[str]
    calibration: Sequence[str]
    threads: int

    @property
    def folder(self) -> Path:
        return Path(local_path(f"hf:{self.model}"))

    @property
    def most_tokens(self) -> int:
        settings = json.loads((self.folder / "sentence_bert_config.json").read_bytes())
        return int(settings["max_seq_length"])


class Embedding(ABC):
    """It lives in a process of its own, where `start` is called first."""

    title: ClassVar[str]
    batch_sizes: ClassVar[Sequence[int]] = (0,)  # Those to try.

    def __init__(self, job: Job) -> None:
        self.job = job

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def encode(self, batch_size: int) -> Vectors: ...

    def seconds(self, batch_size: int) -> float:
        start = time.perf_counter()
        self.encode(batch_size)
        return time.perf_counter() - start


class Trivet(Embedding):
    title = "Trivet"
    precision: ClassVar[str | None] = None

    def start(self) -> None:
        trivet.set_num_threads(self.job.threads)
        self.embedder = trivet.Embedder(self.job.model, precision=self.precision)

    def encode(self, batch_size: int) -> Vectors:
        return np.asarray(self.embedder.encode(self.job.texts))


class TrivetInt8(Trivet):
    precision = "int8"


class SentenceTransformers(Embedding):
    """It sorts the texts by itself."""

    title = "sentence-transformers"
    batch_sizes = (4, 8, 16, 32, 64)

    def start(self) -> None:
        import sentence_transformers
        import torch

        torch.set_num_threads(self.job.threads)
        self.model = sentence_transformers.SentenceTransformer(self.job.model, device="cpu")

    def encode(self, batch_size: int) -> Vectors:
        return np.asarray(self.model.encode(self.job.texts, batch_size=batch_size))


class Fastembed(Embedding):
    """With its defaults, on the file that the others run."""

    title = "fastembed"

    def start(self) -> None:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        self.folder = tempfile.TemporaryDirectory()
        folder = Path(self.folder.name)
        for file in model_file(f"hf:{self.job.model}").parent.iterdir():
            (folder / file.name).write_bytes(file.read_bytes())
        for name in ("config.json", "special_tokens_map.json", "tokenizer.json"):
            (folder / name).symlink_to(self.job.folder / name)
        settings = json.loads((self.job.folder / "tokenizer_config.json").read_bytes())
        limits = dict.fromkeys(("max_length", "model_max_length"), self.job.most_tokens)
        (folder / "tokenizer_config.json").write_text(json.dumps(settings | limits))
        source = ModelSource(hf=self.job.model)
        TextEmbedding.add_custom_model("own", PoolingType.MEAN, True, source, 0, "model.onnx")
        self.model = TextEmbedding("own", threads=self.job.threads, specific_model_path=str(folder))

    def encode(self, batch_size: int) -> Vectors:
        return np.array(list(self.model.embed(self.job.texts)), np.float32)


class _Sorted(Embedding):
    """Tokenises all the texts, and runs them in batches of like lengths."""

    batch_sizes = (2, 4, 8, 16, 32, 64)  # A batch of 1 is slower for each of them.
    engine: ClassVar[type[engines.Engine]]
    quantiser: ClassVar[quantisers.Quantiser | None] = None

    def start(self) -> None:
        import tokenizers

        job = self.job
        self.tokenizer = tokenizers.Tokenizer.from_file(str(job.folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(job.most_tokens)
        self.padding = json.loads((job.folder / "config.json").read_bytes())["pad_token_id"]
        path = model_file(f"hf:{job.model}")
        if self.quantiser:
            path = in_fresh_process(self.quantiser, path, self._batches(job.calibration, 1)[1])
        self.loaded = self.engine(Setup(job.model, path, job.threads))

    def encode(self, batch_size: int) -> Vectors:
        order, batches = self._batches(self.job.texts, batch_size)
        sums = [
            (x["attention_mask"][:, None].astype(np.float32) @ states)[:, 0]
            for x, states in zip(batches, self._states(batches), strict=True)
        ]
        vectors = np.concatenate(sums)[np.argsort(order)]
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

    def _states(self, batches: Sequence[Inputs]) -> Sequence[Any]:
        return [self.loaded.run(x)[0] for x in batches]

    def _batches(self, texts: Sequence[str], size: int) -> tuple[list[int], list[Inputs]]:
        ids = [x.ids for x in self.tokenizer.encode_batch_fast(texts)]
        order = sorted(range(len(ids)), key=lambda i: -len(ids[i]))
        starts = range(0, len(order), size)
        return order, [self._padded([ids[i] for i in order[i : i + size]]) for i in starts]

    def _padded(self, rows: list[list[int]]) -> Inputs:
        mask = np.arange(len(rows[0])) < np.array([len(row) for row in rows])[:, None]
        ids = np.full(mask.shape, self.padding, np.int64)
        ids[mask] = np.concatenate(rows)
        return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}


class OnnxRuntime(_Sorted):
    """Its defaults are 5% to 15% slower than this."""

    title, engine = "ONNX Runtime", engines.TunedOnnxRuntime


class OnnxRuntimeInt8(OnnxRuntime):
    quantiser = quantisers.dynamic_int8


class OpenVino(_Sorted):
    title, engine = "OpenVINO", engines.OpenVino


class OpenVinoInt8(OpenVino):
    quantiser = quantisers.nncf_int8


class _Streams(engines.OpenVino):
    def compile(self, source: Any) -> None:
        import openvino

        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "THROUGHPUT",
            "ENABLE_HYPER_THREADING": True,
            **dict.fromkeys(("INFERENCE_NUM_THREADS", "NUM_STREAMS"), self.setup.threads),
        }
        self.queue = openvino.AsyncInferQueue(self.core.compile_model(source, "CPU", settings))


class OpenVinoStreams(_Sorted):
    """Each thread runs batches of its own, through the asynchronous interface."""

    title, engine = "OpenVINO, a stream for each thread", _Streams

    def _states(self, batches: Sequence[Inputs]) -> Sequence[Any]:
        assert isinstance(self.loaded, _Streams)
        states: dict[int, Any] = {}
        queue = self.loaded.queue
        queue.set_callback(
            lambda done, i: states.update({i: done.get_output_tensor(0).data.copy()})
        )
        for number, inputs in enumerate(batches):
            queue.start_async(inputs, number)
        queue.wait_all()
        return [states[number] for number in range(len(batches))]


class OpenVinoStreamsInt8(OpenVinoStreams):
    quantiser = quantisers.nncf_int8
