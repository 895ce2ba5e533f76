"""Between an Arrow table's columns and a model's tensors, for `trivet.ray`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
from numpy.typing import NDArray
from ray.data.block import BlockAccessor

from trivet._arrays import is_bfloat16
from trivet._errors import InputError
from trivet._model import Model, TensorInfo

_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType
_TOKEN_TYPES = "token_type_ids"

Feed = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Columns:
    """The column that feeds each input, the one that each output becomes, and those passed on."""

    inputs: dict[str, str]
    outputs: dict[str, str]
    keep: list[str] | None
    fixed_rows: int | None
    optional: set[str]  # The inputs that the model makes up if they have no column.

    @classmethod
    def of(
        cls,
        model: Model,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
        keep: Sequence[str] | None = None,
    ) -> "Columns":
        """Checks all that can be checked without the data."""
        read = _own_names(model.inputs) | _checked("input", inputs or {}, model.inputs)
        written = _checked("output", outputs or _own_names(model.outputs), model.outputs)
        if twice := [name for name, count in Counter(written.values()).items() if count > 1]:
            raise InputError(f"outputs gives several outputs the column {quoted(twice)}")
        kept = checked_keep(keep)
        fixed_rows = _fixed_rows(model.inputs)
        for output in model.outputs:
            if output.name in written and not _may_have_rows(output, model.inputs, fixed_rows):
                raise _not_rows(output.name, output.shape)
        # Not the mask: its column may only have another name, and padding would then count as text.
        optional = {_TOKEN_TYPES} - set(inputs or ()) if model._is_optional(_TOKEN_TYPES) else set()
        return cls(read, written, kept, fixed_rows, optional)

    def check(self, names: Sequence[str]) -> None:
        """Refuses a table whose columns, by these names, do not serve."""
        for name, column in self.inputs.items():
            if column not in names and name not in self.optional:
                raise InputError(
                    f'input "{name}" needs a column "{column}", and the dataset has '
                    f'{quoted(names)}: name its column, as in inputs={{"{name}": ...}}'
                )
        kept = kept_of(names, self.keep)
        for name, column in self.outputs.items():
            if column in kept:
                raise InputError(
                    f'output "{name}" would replace the column "{column}": rename it, as in '
                    f'outputs={{"{name}": ...}}, or leave the column out of keep'
                )

    def feed(self, model: Model, table: pa.Table) -> Feed:
        """The model's inputs for these rows. There must be at least one."""
        self.check(table.column_names)
        rows = self.fixed_rows or table.num_rows
        given = [x for x in model.inputs if self.inputs[x.name] in table.column_names]
        return {x.name: _padded(self._input(x, table), rows) for x in given}

    def chosen(self, results: Feed, rows: int) -> Feed:
        """The outputs that become columns, of a run on so many rows."""
        for name in self.outputs:
            if len(results[name]) != rows:
                raise _not_rows(name, results[name].shape, f" for {rows} rows")
        return {name: results[name] for name in self.outputs}

    def joined(self, table: pa.Table, answers: Feed) -> pa.Table:
        """The kept columns, and the answers for the table's own rows."""
        made = {}
        for name, column in self.outputs.items():
            array = answers[name][: table.num_rows]
            made[column] = array.astype(np.float32) if is_bfloat16(array) else array
        return with_columns(table, self.keep, made)

    def _input(self, info: TensorInfo, table: pa.Table) -> NDArray[Any]:
        name = self.inputs[info.name]
        array = _to_array(name, table[name])
        # Arrow has no bfloat16.
        return array.astype(info.dtype) if is_bfloat16(info) and array.dtype.kind == "f" else array


def checked_keep(keep: Sequence[str] | None) -> list[str] | None:
    if isinstance(keep, str):
        raise InputError(f'keep takes a list of columns, as in ["{keep}"]')
    return None if keep is None else list(dict.fromkeys(keep))


def kept_of(names: Sequence[str], keep: list[str] | None) -> list[str]:
    if missing := [name for name in keep or () if name not in names]:
        raise InputError(f"keep names {quoted(missing)}, and the dataset has {quoted(names)}")
    return list(names) if keep is None else keep


def with_columns(table: pa.Table, keep: list[str] | None, made: Feed) -> pa.Table:
    kept, new = table.select(kept_of(table.column_names, keep)), BlockAccessor.batch_to_block(made)
    return pa.table(kept.columns + new.columns, pa.schema([*kept.schema, *new.schema]))


def count_rows(feed: Feed) -> int:
    return len(next(iter(feed.values())))


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _own_names(tensors: list[TensorInfo]) -> dict[str, str]:
    return {tensor.name: tensor.name for tensor in tensors}


def _checked(kind: str, columns: Mapping[str, str], tensors: list[TensorInfo]) -> dict[str, str]:
    if not isinstance(columns, Mapping) or not all(isinstance(x, str) for x in columns.values()):
        raise InputError(f"{kind}s takes a dict from the model's names to those of columns")
    known = _own_names(tensors)
    if unknown := [name for name in columns if name not in known]:
        raise InputError(f"the model has no {kind} {quoted(unknown)}: it has {quoted(known)}")
    return dict(columns)


def _text(shape: Sequence[int | str]) -> str:
    return f"[{','.join(map(str, shape))}]"


def _batch_names(inputs: list[TensorInfo]) -> set[str]:
    return {x.shape[0] for x in inputs if x.shape and isinstance(x.shape[0], str)}


def _fixed_rows(inputs: list[TensorInfo]) -> int | None:
    """How many rows the model takes at once, unless that is free."""
    if not inputs:
        raise InputError("the model has no inputs, and so no use for a dataset")
    for x in inputs:
        if not x.shape or x.shape[0] == 0 or _batch_names(inputs) & set(x.shape[1:]):
            raise InputError(
                f'input "{x.name}" has the shape {_text(x.shape)}, and its first axis alone must '
                "count the rows: if all rows share it, bind it with params when compiling"
            )
    sizes = {x.shape[0] for x in inputs if isinstance(x.shape[0], int)}
    if len(sizes) > 1:
        shapes = ", ".join(f'"{x.name}" {_text(x.shape)}' for x in inputs)
        raise InputError(f"the first axis counts the rows, and differs among the inputs: {shapes}")
    return sizes.pop() if sizes else None


def _may_have_rows(output: TensorInfo, inputs: list[TensorInfo], fixed_rows: int | None) -> bool:
    """A size that no input names is a formula or depends on the data, and `chosen` checks it."""
    if not output.shape or _batch_names(inputs) & set(output.shape[1:]):
        return False
    first = output.shape[0]
    if isinstance(first, int):
        return first == fixed_rows
    return all(first not in x.shape[1:] for x in inputs)


def _not_rows(name: str, shape: Sequence[int | str], when: str = "") -> InputError:
    return InputError(
        f'output "{name}" has the shape {_text(shape)}{when}, and its first axis alone must count '
        "the rows: pick the other outputs with outputs"
    )


def _padded(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """Repeats the last row. Zeros might be no valid index or length."""
    if len(array) == rows:
        return array
    return np.concatenate([array, array[-1:].repeat(rows - len(array), axis=0)])


def _to_array(name: str, column: pa.ChunkedArray) -> NDArray[Any]:
    """Numbers, tensors or nested lists as one array, which may be a read-only view."""
    shape = [len(column)]
    while not column.null_count and isinstance(column.type, _LISTS):
        lengths = pc.unique(pc.list_value_length(column)).to_pylist() or [0]
        if len(lengths) > 1:
            raise _ragged(name, f"lists of {min(lengths)} and of {max(lengths)} elements")
        shape.append(lengths[0])
        column = pc.list_flatten(column)
    if column.null_count:  # NumPy would make NaNs of them.
        raise InputError(f'column "{name}" has missing values: fill them, or filter those rows out')
    array: NDArray[Any] = BlockAccessor.for_block(pa.table({name: column})).to_numpy(name)
    if array.dtype == object and all(isinstance(row, np.ndarray) for row in array):
        if len(shapes := sorted({row.shape for row in array})) > 1:
            raise _ragged(name, f"tensors of {_text(shapes[0])} and of {_text(shapes[-1])}")
        array = np.stack(list(array))
    if array.dtype.kind not in "biuf":
        raise InputError(f'column "{name}" holds {column.type}, and a model takes only numbers')
    return array.reshape(*shape, *array.shape[1:])


def _ragged(name: str, found: str) -> InputError:
    return InputError(
        f'column "{name}" is ragged, with {found} in one batch: pad its rows, or give batch_size=1'
    )
