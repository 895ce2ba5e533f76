"""Checkpoints as PyTorch modules, with the usual inputs and outputs of their ONNX files."""

from pathlib import Path
from typing import Any

import torch
import transformers

from published.inputs import Inputs
from trivet._compare.answers import Criterion
from trivet._compare.exporter import export_and_check

BATCH = {0: "batch"}
TOKENS = {0: "batch", 1: "seq"}
IMAGES = {0: "batch", 2: "height", 3: "width"}


class Network(torch.nn.Module):  # type: ignore[misc]
    """By default, it passes its inputs to the model and picks `outputs` from the result."""

    loader: Any
    outputs: tuple[str, ...]
    axes: tuple[dict[int, str], ...]  # The symbolic axes of each input.
    attention: str | None = None  # None picks the library's default.

    def __init__(self, repository: str) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.model = self.loader.from_pretrained(
            repository, dtype=torch.float32, attn_implementation=self.attention
        )

    def call(self, **inputs: Any) -> Any:
        return self.model(**inputs)

    def forward(self, **inputs: Any) -> Any:
        result = self.call(**inputs)
        return tuple(result[name] for name in self.outputs)

    def export(self, example: Inputs, path: Path, criterion: Criterion) -> None:
        export_and_check(
            self.model.name_or_path,
            self.eval(),
            {name: torch.tensor(array) for name, array in example.items()},
            path,
            criterion,
            output_names=self.outputs,
            dynamic_shapes=dict(zip(example, self.axes, strict=True)),
        )


class Classifier(Network):
    loader = transformers.AutoModelForImageClassification
    outputs = ("logits",)
    axes = (BATCH,)


class Backbone(Network):
    loader = transformers.AutoModel
    outputs = ("last_hidden_state", "pooler_output")
    axes = (IMAGES,)


class Detector(Network):
    loader = transformers.AutoModelForObjectDetection
    outputs = ("logits", "pred_boxes")
    axes = (IMAGES, {0: "batch", 1: "height", 2: "width"})


class SpeechEncoder(Network):
    loader = transformers.AutoModelForSpeechSeq2Seq
    outputs = ("last_hidden_state",)
    axes = (BATCH,)

    def call(self, **inputs: Any) -> Any:
        return self.model.get_encoder()(**inputs)


class SpeechDecoder(Network):
    loader = transformers.AutoModelForSpeechSeq2Seq
    outputs = ("logits",)
    axes = (TOKENS, BATCH)

    def call(self, **inputs: Any) -> Any:
        return self.model(
            decoder_input_ids=inputs["input_ids"],
            encoder_outputs=(inputs["encoder_hidden_states"],),
            use_cache=False,
        )


class TextEncoder(Network):
    loader = transformers.AutoModelForTextEncoding
    outputs = ("last_hidden_state",)
    axes = (TOKENS, TOKENS)
    attention = "eager"  # The exporter fails on the strides that T5's default gives.


class TextDecoder(Network):
    loader = transformers.AutoModelForSeq2SeqLM
    outputs = ("logits",)
    axes = (TOKENS, {0: "batch", 1: "source"}, {0: "batch", 1: "source"})
    attention = TextEncoder.attention

    def call(self, **inputs: Any) -> Any:
        return self.model(
            decoder_input_ids=inputs["input_ids"],
            encoder_outputs=(inputs["encoder_hidden_states"],),
            attention_mask=inputs["encoder_attention_mask"],
            use_cache=False,
        )


class CachedDecoder(Network):
    """Takes each layer's past keys and values, and returns them with the new tokens' appended."""

    loader = transformers.AutoModelForCausalLM

    def __init__(self, repository: str) -> None:
        super().__init__(repository)
        layers = range(self.model.config.num_hidden_layers)
        cached = [f"present_{layer}_{kind}" for layer in layers for kind in ("key", "value")]
        self.outputs = ("logits", *cached)
        past = [{0: "batch", 2: "past"}] * len(cached)
        self.axes = (TOKENS, {0: "batch", 1: "total"}, TOKENS, *past)

    def forward(self, **inputs: Any) -> Any:
        past = [inputs.pop(name) for name in list(inputs) if name.startswith("past")]
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(**inputs, cache=cache, use_cache=True).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))
