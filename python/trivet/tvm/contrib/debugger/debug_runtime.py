"""The name of `debug_executor` before TVM 0.8."""

from trivet.tvm._advice import advise
from trivet.tvm.contrib.debugger.debug_executor import GraphModuleDebug, create

__all__ = ["GraphModuleDebug", "create"]
__getattr__ = advise(__name__)
