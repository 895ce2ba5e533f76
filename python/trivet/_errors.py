"""Trivet's exceptions. Their `__module__` is what tracebacks and pickles call them by."""


class Error(Exception):
    """The base of Trivet's errors. A file that cannot be read or written is an OSError instead."""

    __module__ = "trivet"


class ModelError(Error):
    """A damaged, invalid or unsupported model or artifact."""

    __module__ = "trivet"

    # The inputs to bind with `params`, and the sizes to fix with `dims`, if that would help.
    _unbound_inputs: tuple[str, ...] = ()
    _unbound_sizes: tuple[str, ...] = ()


class InputError(Error):
    """A wrong name, type, size, index or option."""

    __module__ = "trivet"


class DeviceError(Error):
    """The machine cannot run what was asked of it."""

    __module__ = "trivet"


class InternalError(Error):
    """A bug in Trivet."""

    __module__ = "trivet"
