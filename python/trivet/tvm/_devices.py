"""`tvm.cpu()` and `tvm.cuda()`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import trivet
from trivet._devices import is_usable


@dataclass(frozen=True, repr=False)
class Device:
    kind: str
    device_id: int = 0

    @property
    def name(self) -> str:
        """As Trivet has it."""
        return "cpu" if self.kind == "cpu" else f"cuda:{self.device_id}"

    @property
    def exist(self) -> bool:
        return is_usable(self.name)

    def sync(self) -> None:
        """There is nothing to wait for: a run has ended when it returns."""

    def __repr__(self) -> str:
        return f"{self.kind}({self.device_id})"


def cpu(dev_id: int = 0) -> Device:
    return Device("cpu", dev_id)


def cuda(dev_id: int = 0) -> Device:
    return Device("cuda", dev_id)


def device(dev_type: object, dev_id: int = 0) -> Device:
    """The device for a target, or for a kind such as "cuda"."""
    kind = str(dev_type).partition(" ")[0]
    if kind not in ("llvm", "cpu", "cuda", "gpu"):
        raise trivet.InputError(f'Trivet runs on "llvm" and "cuda", and not on "{kind}"')
    return cpu(dev_id) if kind in ("llvm", "cpu") else cuda(dev_id)


gpu, context = cuda, device


def placed(model: trivet.Model, where: Device | list[Device]) -> trivet.Model:
    """`model` on that device. If it is for another kind, loading says so."""
    name = (where[0] if isinstance(where, list | tuple) else where).name
    if model.device == name:
        return model
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model.trivet")
        return trivet.load(Path(folder) / "model.trivet", device=name)
