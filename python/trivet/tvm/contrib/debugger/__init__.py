"""`tvm.contrib.debugger`."""

from trivet.tvm._advice import advise
from trivet.tvm.contrib.debugger import debug_executor, debug_runtime

__all__ = ["debug_executor", "debug_runtime"]
__getattr__ = advise(__name__)
