"""The name of `graph_executor` before TVM 0.8."""

from trivet.tvm._advice import advise
from trivet.tvm.contrib import graph_executor
from trivet.tvm.contrib.graph_executor import GraphModule, create

__all__ = ["GraphModule", "create", "graph_executor"]
__getattr__ = advise(__name__)
