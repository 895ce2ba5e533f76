"""`tvm.contrib`."""

from trivet.tvm._advice import advise
from trivet.tvm.contrib import debugger, graph_executor, graph_runtime

__all__ = ["debugger", "graph_executor", "graph_runtime"]
__getattr__ = advise(__name__)
