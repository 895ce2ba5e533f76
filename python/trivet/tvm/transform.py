"""`tvm.transform`."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from trivet.tvm._advice import advise

__getattr__ = advise(__name__)

_entered: ContextVar[tuple["PassContext", ...]] = ContextVar("pass contexts", default=())


class PassContext:
    """Sets `opt_level`, and `fast_math` if "FastMath" is required. Other passes are Trivet's."""

    def __init__(
        self,
        opt_level: int = 3,
        required_pass: Iterable[str] | None = None,
        disabled_pass: Iterable[str] | None = None,
        **hints: Any,
    ) -> None:
        self.opt_level = opt_level
        self.required_pass = list(required_pass or ())
        self.disabled_pass = list(disabled_pass or ())

    @staticmethod
    def current() -> "PassContext":
        return _entered.get()[-1] if _entered.get() else PassContext()

    def options(self) -> dict[str, Any]:
        """As `trivet.compile` takes them."""
        fast_math = "FastMath" in self.required_pass and "FastMath" not in self.disabled_pass
        return {"opt_level": min(self.opt_level, 3), "fast_math": fast_math}

    def __enter__(self) -> "PassContext":
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *details: object) -> None:
        _entered.set(_entered.get()[:-1])
