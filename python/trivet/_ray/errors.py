"""Trivet's errors as a worker raises them. Ray calls any error its own bug, unless it is marked."""

from ray.exceptions import UserCodeException

from trivet import _errors


class ModelError(_errors.ModelError, UserCodeException):  # type: ignore[misc]
    pass


class InputError(_errors.InputError, UserCodeException):  # type: ignore[misc]
    pass


class DeviceError(_errors.DeviceError, UserCodeException):  # type: ignore[misc]
    pass


class InternalError(_errors.InternalError, UserCodeException):  # type: ignore[misc]
    pass


def marked(error: _errors.Error) -> _errors.Error:
    kinds = {
        kind.__bases__[0]: kind for kind in (ModelError, InputError, DeviceError, InternalError)
    }
    return kinds[type(error)](*error.args) if type(error) in kinds else error
