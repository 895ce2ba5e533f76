"""`tvm.target`: TVM's target strings, as Trivet's targets."""

import shlex
from contextvars import ContextVar
from typing import Any

import trivet
from trivet.tvm._advice import advise

__getattr__ = advise(__name__)

_entered: ContextVar[tuple["Target", ...]] = ContextVar("targets", default=())
_FEATURES = {"+avx512f": "cpu:avx512", "+avx2": "cpu:avx2", "+neon": "cpu:neon"}


class Target:
    """Of the options, only those that name an instruction set count. The others are hints."""

    def __init__(self, target: "str | Target", host: Any = None) -> None:
        self._text = str(target)
        self.kind, *options = shlex.split(self._text) or [""]
        if self.kind not in ("llvm", "cuda"):
            raise trivet.InputError(f'Trivet compiles for "llvm" and "cuda", not for "{target}"')
        pairs = (option.lstrip("-").partition("=") for option in options)
        self.attrs = {key: value for key, _, value in pairs}

    @property
    def name(self) -> str:
        """As `trivet.compile` takes it."""
        if self.kind == "cuda":
            return f"cuda:{self.attrs['arch']}" if "arch" in self.attrs else "cuda"
        triple = self.attrs.get("mtriple") or self.attrs.get("target") or "x86_64"
        if not triple.startswith(("x86_64", "aarch64", "arm64")):
            raise trivet.InputError(f'Trivet compiles for x86-64 and AArch64, not for "{triple}"')
        if self.attrs.get("mcpu", "native") not in ("native", "generic"):
            return f"cpu:{self.attrs['mcpu']}"
        if not triple.startswith("x86_64"):
            return "cpu:neon"
        features = self.attrs.get("mattr", "").split(",")
        return next((name for feature, name in _FEATURES.items() if feature in features), "cpu")

    @staticmethod
    def current() -> "Target | None":
        return _entered.get()[-1] if _entered.get() else None

    def __enter__(self) -> "Target":
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *details: object) -> None:
        _entered.set(_entered.get()[:-1])

    def __repr__(self) -> str:
        return self._text


create = Target


def cuda(model: str = "unknown", arch: str | None = None, options: Any = None) -> Target:
    return Target(f"cuda -model={model}" + (f" -arch={arch}" if arch else ""))
