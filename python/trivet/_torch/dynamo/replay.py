"""Runs one of Dynamo's graphs under export."""

import re
from typing import Any

import torch

from trivet._torch.scopes import Scopes


def sets_grad_mode(node: Any) -> bool:
    return node.target is torch._C._set_grad_enabled


class Replay(torch.fx.Interpreter):  # type: ignore[misc]
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.scopes = Scopes(map(_scope, module.graph.nodes))

    def run_node(self, node: Any) -> Any:
        if sets_grad_mode(node):
            return None
        if node.target == "item" and isinstance(setting := self.env[node.args[0]], float):
            return setting
        run = super().run_node
        if not node.op.startswith("call"):
            return run(node)
        return self.scopes.call(_scope(node), lambda: run(node))


def _scope(node: Any) -> str:
    """Such as "layers.0.norm" for the module `L['self'].layers[0].norm`."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    words = re.findall(r"\w+", paths[-1]) if paths else []
    return ".".join([word for word in words if word not in ("getattr", "_modules")][2:])
