"""Builds the graph of a program: its inputs, weights, checks and outputs."""

from typing import Any

import torch

from trivet import _core
from trivet._errors import ModelError
from trivet._graph import Graph
from trivet._torch.decompose import check_supported, decomposed
from trivet._torch.exports import plain_name, shape_environment, size_at
from trivet._torch.nodes import Nodes
from trivet._torch.program import Program
from trivet._torch.rules.table import name_of, ops
from trivet._torch.sizes import Sizes, as_text, formula
from trivet._value import Size, Value

_TYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64"


def first_names(weights: dict[str, Any]) -> dict[str, str]:
    """For each weight, the first name that its elements have. Tied weights share one."""
    first: dict[object, str] = {}
    return {
        name: first.setdefault(
            (x.device, x.data_ptr(), x.dtype, x.shape, x.stride()) if x.numel() else name, name
        )
        for name, x in weights.items()
    }


def changed_inputs(program: Program) -> set[str]:
    """Those that a program changes in place, once it is decomposed."""
    signature = program.exported.graph_signature
    names = dict(zip(signature.user_inputs, program.inputs, strict=True))
    return {names[name] for name in signature.user_inputs_to_mutate.values()}


class Conversion:
    """Builds the graph of a program.

    Attributes:
        graph: what was built.
        changed: the inputs and weights that the program changes in place, with their new values.
    """

    def __init__(self, program: Program) -> None:
        self.graph = Graph()
        self.changed: dict[str, Value] = {}
        self._program = program
        self._exported = decomposed(program.exported)
        check_supported(self._exported, self._node_name)
        self._sizes = Sizes(self.graph._core)
        self._names: dict[str, str] = {}  # The user's, by those of the placeholders.
        self._size_names: dict[Any, int | str] = {}  # By their formulas.
        self._weights = self._add_weights()
        inputs = self._add_inputs()
        self._add_guards()
        nodes = Nodes(self._exported.graph_module, self._sizes, self._node_name)
        self._add_outputs(nodes.convert(inputs))

    def _node_name(self, node: Any) -> str:
        """That of the innermost module which made it."""
        paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        prefix = self._program.prefix
        path = paths[-1].removeprefix(prefix) if paths and paths[-1].startswith(prefix) else ""
        return str(self._program.modules.get(path, path) or node.name)

    def _add_weights(self) -> dict[str, Value]:
        weights = self._program.weights
        for name, x in weights.items():
            if x.is_meta or x.layout != torch.strided or name_of(x.dtype) not in _TYPES.split():
                kind = f"{x.layout}, {x.dtype}, on {x.device}"
                raise ModelError(
                    f'the weight "{name}" is not a dense tensor of real numbers: {kind}'
                )
        first = first_names(weights)
        values = {
            name: self.graph._borrow_param(name, weights[name])
            for name in dict.fromkeys(first.values())
        }
        return {name: values[owner] for name, owner in first.items()}

    def _add_inputs(self) -> list[Any]:
        """Gives the value of each placeholder."""
        nodes = [node for node in self._exported.graph.nodes if node.op == "placeholder"]
        users = iter(self._program.inputs)
        values: list[Any] = []
        declared = {}
        for node, spec in zip(nodes, self._exported.graph_signature.input_specs, strict=True):
            is_users = spec.kind.name == "USER_INPUT"
            name = next(users) if is_users else str(spec.target).removeprefix(self._program.prefix)
            self._names[node.name if is_users else spec.target] = name
            example = node.meta.get("val")
            if name in self._weights:
                values.append(self._weights[name])
            elif not is_users and name in self._program.states and name in self._program.inputs:
                values.append(None)  # An input has taken its place.
            elif not is_users and name not in self._program.states:
                values.append(self._constant(spec))
            elif isinstance(example, torch.Tensor):
                declared[len(values)] = name, example
                values.append(self._input(name, example))
            elif isinstance(example, torch.SymInt):
                values.append(ops.read_size(self.graph.input(name, (), "int64")))
                self._sizes.learn(example, values[-1])
            else:
                values.append(example)
        for position, (name, example) in declared.items():
            with self.graph.named(name, "input"):
                shape = [self._sizes.of(size) for size in example.shape]
                values[position] = ops.conform(values[position], shape, "it")
        return values

    def _constant(self, spec: Any) -> Value:
        constant = self._exported.constants.get(spec.target)
        if not isinstance(constant, torch.Tensor):
            raise ModelError(f"the model takes a {spec.kind.name.lower()}, which is not a tensor")
        return self.graph.constant(constant)

    def _input(self, name: str, example: Any) -> Value:
        if name_of(example.dtype) not in _TYPES.split():
            raise ModelError(f'the input "{name}" has the type {example.dtype}, which Trivet lacks')
        wanted = self._program.shapes.get(name, [""] * example.ndim)
        shape: list[Size | str] = []
        for axis, (size, given) in enumerate(zip(example.shape, wanted, strict=True)):
            size = formula(size)
            if isinstance(size, int) or size.is_number:
                self._check_fixed(name, given, int(size))
                shape.append(int(size))
            else:
                first = self._size_names.setdefault(size, given or f"{plain_name(name)}_dim{axis}")
                shape.append(given or first)
            self._sizes.learn(example.shape[axis], _as_size(shape[-1]))
        return self.graph.input(name, shape, name_of(example.dtype))

    def _check_fixed(self, name: str, wanted: int | str, size: int) -> None:
        if wanted and isinstance(wanted, str):
            raise ModelError(
                f'the size "{wanted}" of "{name}" cannot be free: as PyTorch traces the model, '
                f"it must be {size}"
            )

    def _add_guards(self) -> None:
        """What the export assumes of the inputs' sizes."""
        environment = shape_environment(self._exported)
        guards = [environment.replace(guard.expr) for guard in getattr(environment, "guards", ())]
        with self.graph.named("inputs", "guard"):
            for size, bounds in self._exported.range_constraints.items():
                if self._sizes.knows(size) and size.is_integer:
                    self._check_range(self._sizes.of(size), bounds)
            for size in self._program.pinned:
                self._check_pinned(self._sizes.of(size), size.node.hint)
            for guard in filter(self._sizes.knows, guards):
                parts = (guard.lhs, guard.rel_op, guard.rhs) if guard.is_Relational else [guard]
                self._sizes.check_guard(" ".join(map(as_text, parts)))
            for guard in self._program.guards:
                if ".stride()" not in guard and ".storage_offset()" not in guard:
                    self._sizes.check_guard(self._in_symbols(guard))

    def _check_pinned(self, size: Size, example: int) -> None:
        rule = (
            f"{size} is {{}}, but the program may have lost its guards, and so is known to hold "
            "only for {}: give Trivet the path of a .pt2 file from PyTorch 2.9 or later"
        )
        self._sizes.check_equal(size, example, rule)

    def _check_range(self, size: Size, bounds: Any) -> None:
        # A lower bound of 2 is what export assumes of any size. PyTorch runs such a program for 1.
        rule = f"{size} is {{}}, but the model was exported for"
        if bounds.lower.is_Integer:
            least = 1 if bounds.lower == 2 else int(bounds.lower)
            least = 0 if least == 1 and str(size) in self._empty_sizes() else least
            self.graph._core.check(size - least, f"{rule} {least} or more", [size])
        if bounds.upper.is_Integer and bounds.upper < 1 << 40:
            self.graph._core.check(int(bounds.upper) - size, f"{rule} up to {bounds.upper}", [size])

    def _empty_sizes(self) -> set[str]:
        """Those of the states that start empty."""
        empty = (name for name, x in self._program.states.items() if x.numel() == 0)
        return {str(size) for name in empty for size in self.graph.inputs[name].shape}

    def _in_symbols(self, guard: str) -> str:
        inputs = {plain_name(name): x for name, x in self.graph.inputs.items()}
        for text, name, axis in size_at(guard):
            if name in inputs:
                symbol = f"size_{len(self._sizes.known)}"
                self._sizes.known[symbol] = inputs[name].shape[axis]
                guard = guard.replace(text, symbol)
        return guard

    def _add_outputs(self, values: list[Any]) -> None:
        names = iter(self._program.outputs)
        for value, spec in zip(values, self._exported.graph_signature.output_specs, strict=True):
            if spec.kind.name.endswith("MUTATION"):
                self.changed[self._names[spec.target]] = value
            elif spec.kind.name != "USER_OUTPUT":
                raise ModelError(
                    f"the model gives a {spec.kind.name.lower()}: export it for inference"
                )
            elif (name := next(names)) and value is not None and not isinstance(value, str):
                self.graph.output(name, self._as_tensor(value))

    def _as_tensor(self, value: Any) -> Value:
        if isinstance(value, Value):
            return value
        if isinstance(value, bool | float):
            return self.graph.constant(value, type(value))
        return ops.sizes(self.graph._core, [value], [])


def _as_size(size: Size | str) -> Size:
    return _core.Size(size) if isinstance(size, str) else size
