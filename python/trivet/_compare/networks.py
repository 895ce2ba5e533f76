"""Named models as PyTorch modules."""

from typing import Any

import torch

import trivet
from trivet._compare.classic import Classic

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
    source, _, model = name.partition(":")
    loaders = {
        "hf": _pretrained,
        "random": _untrained,
        "torchvision": _from_torchvision,
        "classic": _classic,
    }
    return loaders[source](model).eval()


def _pretrained(name: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if hasattr(transformers.AutoConfig.from_pretrained(name), "vocab_size"):
        return TextEncoder(transformers.AutoModel.from_pretrained(name, dtype=torch.float32))
    classifier = transformers.AutoModelForImageClassification
    return ImageClassifier(classifier.from_pretrained(name, dtype=torch.float32))


def _untrained(model_type: str) -> Any:
    """A text encoder of the sizes that `transformers` gives its type, with random weights."""
    import transformers

    if model_type not in transformers.CONFIG_MAPPING:
        raise ValueError(f"transformers has no model type '{model_type}'")
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(model_type))
    _disturb(model, torch.nn.LayerNorm)
    return TextEncoder(model)


def _from_torchvision(name: str) -> Any:
    import torchvision

    model = torchvision.models.get_model(name).eval()
    _disturb(model, torch.nn.BatchNorm2d)
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1.0
            norm.train()
    with torch.no_grad():
        # Statistics taken from a real pass keep the signal alive down to the last layer.
        model(torch.randn(4, 3, IMAGE_SIZE, IMAGE_SIZE))
    return ImageClassifier(model)


def _classic(name: str) -> Any:
    model = Classic(name.removesuffix("_nhwc"), "NHWC" if name.endswith("_nhwc") else "NCHW")
    model(model.example(2))  # The first pass makes its weights.
    return model


def _disturb(model: Any, norm_type: type[Any]) -> None:
    """A fresh model's biases are zeros and its norms scale by one, which an engine could skip."""
    for key, parameter in model.named_parameters():
        if key.endswith("bias"):
            torch.nn.init.normal_(parameter, 0, 0.1)
    for norm in model.modules():
        if isinstance(norm, norm_type):
            torch.nn.init.uniform_(norm.weight, 0.5, 1.0)


def compile_network(name: str, batch: int | None, **options: Any) -> trivet.Model:
    """The named model, straight from PyTorch. An image's height and width are fixed."""
    network = load_network(name)
    inputs, axes = example_of(network, batch or 2)
    free = axes or ({} if batch else {0: "batch"})
    shapes = {
        key: [free.get(axis, size) for axis, size in enumerate(tensor.shape)]
        for key, tensor in inputs.items()
    }
    return trivet.compile(network, example_inputs=inputs, **{"shapes": shapes, **options})


def example_of(network: Any, batch: int | None) -> tuple[dict[str, Any], dict[int, str]]:
    """Inputs to trace with, and their symbolic axes. An exporter takes a size of 1 for fixed."""
    if isinstance(network, TextEncoder):
        ids = torch.randint(network.model.config.vocab_size, (2, 16))
        mask = torch.ones_like(ids)
        mask[1, 10:] = 0  # Without padding, the trace would leave the mask out.
        return {"input_ids": ids, "attention_mask": mask}, {0: "batch", 1: "seq"}
    if isinstance(network, Classic):
        return {"data": network.example(batch or 2)}, {} if batch else network.free_axes()
    images = torch.randn(batch or 2, 3, IMAGE_SIZE, IMAGE_SIZE)
    return {"images": images}, {} if batch else {0: "batch", 2: "height", 3: "width"}
