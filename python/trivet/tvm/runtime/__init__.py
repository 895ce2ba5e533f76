"""`tvm.runtime`."""

from trivet.tvm._advice import advise
from trivet.tvm._library import load_module
from trivet.tvm._param_files import load_param_dict, save_param_dict
from trivet.tvm.nd import NDArray
from trivet.tvm.runtime import container, vm

__all__ = ["NDArray", "container", "load_module", "load_param_dict", "save_param_dict", "vm"]
__getattr__ = advise(__name__)
