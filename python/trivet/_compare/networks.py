"""`hf:NAME` and `torchvision:NAME` as PyTorch modules, and their export to ONNX."""

import warnings
from pathlib import Path
from typing import Any

import torch

from trivet._compare.answers import Criterion, disagreement
from trivet._compare.engines import Case, open_onnxruntime

IMAGE_SIZE = 224


class TextEncoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).to_tuple()


class ImageClassifier(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Any) -> Any:
        output = self.model(images)
        return (getattr(output, "logits", output),)


def load_network(name: str) -> Any:
    """The named model, the same in every process. It returns a tuple of tensors."""
    torch.manual_seed(0)
    hub, _, model = name.partition(":")
    return (_from_hugging_face(model) if hub == "hf" else _from_torchvision(model)).eval()


def _from_hugging_face(name: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if hasattr(transformers.AutoConfig.from_pretrained(name), "vocab_size"):
        return TextEncoder(transformers.AutoModel.from_pretrained(name, dtype=torch.float32))
    classifier = transformers.AutoModelForImageClassification
    return ImageClassifier(classifier.from_pretrained(name, dtype=torch.float32))


def _from_torchvision(name: str) -> Any:
    """Random weights, with batch norms that matter: a fresh one is nearly the identity."""
    import torchvision

    model = torchvision.models.get_model(name).eval()
    with torch.no_grad():
        for key, parameter in model.named_parameters():
            if key.endswith("bias"):
                parameter.normal_(0, 0.1)
        for norm in model.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.weight.uniform_(0.5, 1.0)
                norm.momentum = 1.0
                norm.train()
        # Statistics taken from a real pass keep the signal alive down to the last layer.
        model(torch.randn(4, 3, IMAGE_SIZE, IMAGE_SIZE))
    return ImageClassifier(model)


def export_network(name: str, path: Path, batch: int | None, dynamo: bool) -> bool:
    """Writes the named model as an ONNX file. Returns whether it reads text."""
    network = load_network(name)
    inputs, axes = _example(network, batch)
    options: dict[str, Any] = {"dynamo": dynamo}
    if axes:
        options["dynamic_shapes" if dynamo else "dynamic_axes"] = dict.fromkeys(inputs, axes)
    export_and_check(name, network, inputs, path, disagreement, **options)
    return isinstance(network, TextEncoder)


def export_and_check(
    name: str,
    network: Any,
    inputs: dict[str, Any],
    path: Path,
    criterion: Criterion,
    **options: Any,
) -> None:
    """Writes an ONNX file that agrees with PyTorch. `options` are those of `torch.onnx.export`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network, (), path, kwargs=inputs, input_names=list(inputs), verbose=False, **options
        )
    with torch.inference_mode():
        expected = network(**inputs)
    arrays = {key: tensor.numpy() for key, tensor in inputs.items()}
    run = open_onnxruntime(Case(name, path, arrays, threads=1))
    if fault := criterion(run(), expected):
        raise ValueError(f"the export of {name} disagrees with PyTorch: {fault}")


def _example(network: Any, batch: int | None) -> tuple[dict[str, Any], dict[int, str]]:
    """Inputs to trace with, and their symbolic axes. An exporter takes a size of 1 for fixed."""
    if isinstance(network, TextEncoder):
        ids = torch.randint(network.model.config.vocab_size, (2, 16))
        mask = torch.ones_like(ids)
        mask[1, 10:] = 0  # Without padding, the trace would leave the mask out.
        return {"input_ids": ids, "attention_mask": mask}, {0: "batch", 1: "seq"}
    images = torch.randn(batch or 2, 3, IMAGE_SIZE, IMAGE_SIZE)
    return {"images": images}, {} if batch else {0: "batch", 2: "height", 3: "width"}
