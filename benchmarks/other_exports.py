"""Named models in the forms that `trivet-compare` does not export, cached beside its own."""

from pathlib import Path

from trivet._compare.answers import disagreement
from trivet._compare.exports import MODEL_FILE, draft_in, export_folder
from trivet._compare.worker import in_fresh_process


def exported(
    name: str, batch: int | None = None, *, dynamo: bool = True, attention: str = "eager"
) -> Path:
    """`dynamo=False` picks PyTorch's older exporter. `attention` is a text model's form of it."""
    exporter = "dynamo" if dynamo else "torchscript"
    folder = export_folder(name) / f"{exporter}-{attention}-{batch or 'any'}"
    if not folder.exists():
        with draft_in(folder.parent) as draft:
            in_fresh_process(_export, name, draft / MODEL_FILE, batch, dynamo, attention)
            draft.rename(folder)
    return folder / MODEL_FILE


def _export(name: str, path: Path, batch: int | None, dynamo: bool, attention: str) -> None:
    from trivet._compare import exporter, networks  # Only this process imports PyTorch.

    network = networks.load_network(name)
    if isinstance(network, networks.TextEncoder):
        network.model.set_attn_implementation(attention)
    inputs, axes = networks.example_of(network, batch)
    keyword = "dynamic_shapes" if dynamo else "dynamic_axes"
    free = {keyword: dict.fromkeys(inputs, axes)} if axes else {}
    exporter.export_and_check(name, network, inputs, path, disagreement, dynamo=dynamo, **free)
