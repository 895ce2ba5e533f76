"""`tvm.relay`."""

from trivet.tvm._advice import advise
from trivet.tvm._param_files import load_param_dict, save_param_dict
from trivet.tvm.relay import build_module, frontend, testing, vm
from trivet.tvm.relay.build_module import build, build_config, create_executor

__all__ = [
    "build",
    "build_config",
    "build_module",
    "create_executor",
    "frontend",
    "load_param_dict",
    "save_param_dict",
    "testing",
    "vm",
]
__getattr__ = advise(__name__)
