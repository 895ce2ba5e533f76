"""Batch inference on Ray Data."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

try:
    import ray.data
except ImportError as error:
    raise ImportError('trivet.ray needs Ray Data: pip install "trivet[ray]"') from error

import trivet
from trivet import _core
from trivet._errors import InputError
from trivet._model import Model
from trivet._options import StrPath
from trivet._ray.columns import Columns, checked_keep
from trivet._ray.independence import check_on_samples
from trivet._ray.share import Share
from trivet._ray.texts import TextColumns
from trivet._ray.worker import TrivetEmbedder, TrivetWorker, Worker
from trivet._sources import Source
from trivet._text.embedder import Embedder

__all__ = ["embed", "run"]

_DEFAULT_BATCH_SIZE = 32


def run(
    dataset: ray.data.Dataset,
    model: Model | Source,
    *,
    inputs: Mapping[str, str] | None = None,
    outputs: Mapping[str, str] | None = None,
    keep: Sequence[str] | None = None,
    ordered: bool = True,
    batch_size: int | None = None,
    workers: int | tuple[int, int] | None = None,
    num_cpus: float = 1,
    num_gpus: float | None = None,
    ray_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> ray.data.Dataset:
    """A lazy dataset with a row for each of `dataset`'s: the kept columns, then the outputs.

    The first axis of each input and output counts the rows, and a model whose answer for a row
    depends on the rest of its batch is refused. A source is compiled here, at once.

    Args:
        model: a compiled model, an artifact's path, or any source of `trivet.compile`.
        inputs: the column of each input that has another name, as in `{"pixels": "image"}`.
        outputs: the outputs to give, each with its column's name; by default all, under their own.
        keep: the columns to pass on; by default all.
        ordered: whether the rows keep their order. Without it, a slow worker holds up no others.
        batch_size: the most rows in one run of the model; by default its fixed size, or else 32.
        workers: how many, or the least and the most; by default as many as Ray has use for.
        num_cpus: what each worker reserves. It has a thread for each whole CPU, and at least one.
        num_gpus: what each worker reserves; by default one if a target is CUDA's, else none.
        ray_options: more keywords for `Dataset.map_batches`, such as `memory` or `label_selector`.
        options: the keywords of `trivet.compile` for a source, or `executor` for an artifact.
    """
    cluster = _Resources.of(dataset, workers, num_cpus, num_gpus, ray_options)
    compiled = _compiled(model, options)
    if compiled._seed is not None:
        raise InputError("a seed would repeat nothing here, since Ray chooses each row's run")
    columns = Columns.of(compiled, inputs, outputs, keep)
    batch_size = _batch_size(batch_size, columns.fixed_rows)
    _check_known(dataset, columns)
    check_on_samples(compiled, columns, batch_size)
    return cluster.map(dataset, TrivetWorker, compiled, (columns,), batch_size, ordered)


def embed(
    dataset: ray.data.Dataset,
    model: Embedder | Model | StrPath,
    *,
    column: str = "text",
    output: str = "embedding",
    keep: Sequence[str] | None = None,
    prompt_name: str | None = None,
    prompt: str | None = None,
    normalize_embeddings: bool = False,
    truncate_dim: int | None = None,
    ordered: bool = True,
    batch_size: int = 1024,
    workers: int | tuple[int, int] | None = None,
    num_cpus: float = 1,
    num_gpus: float | None = None,
    ray_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> ray.data.Dataset:
    """A lazy dataset with a row for each of `dataset`'s: the kept columns, then a text's vector.

    The keywords that are not listed here are those of `run` and of `Embedder.encode`.

    Args:
        model: an `Embedder`, or any source of one. A source is compiled here, at once.
        column: the column that has the texts.
        output: the name of the new column.
        batch_size: how many rows a worker takes at a time.
    """
    cluster = _Resources.of(dataset, workers, num_cpus, num_gpus, ray_options)
    if isinstance(model, Embedder):
        _refuse_options(set(options))
    embedder = model if isinstance(model, Embedder) else Embedder(model, **options)
    keywords: dict[str, Any] = {
        "prompt_name": prompt_name,
        "prompt": prompt,
        "normalize_embeddings": normalize_embeddings,
        "truncate_dim": truncate_dim,
    }
    embedder.encode([], **keywords)  # It checks them.
    columns = TextColumns(column, output, checked_keep(keep))
    _check_known(dataset, columns)
    arguments = columns, embedder._changeable(), keywords
    rows = _batch_size(batch_size, None)
    return cluster.map(dataset, TrivetEmbedder, embedder._model, arguments, rows, ordered)


@dataclass(frozen=True)
class _Resources:
    pool: ray.data.ActorPoolStrategy
    share: Share
    ray_options: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        dataset: ray.data.Dataset,
        workers: int | tuple[int, int] | None,
        num_cpus: float,
        num_gpus: float | None,
        ray_options: Mapping[str, Any] | None,
    ) -> "_Resources":
        """Checks all that can be checked before compiling."""
        if not isinstance(dataset, ray.data.Dataset):
            raise InputError(f"expected a ray.data.Dataset first, got {type(dataset).__name__}")
        return cls(_pool(workers), Share(num_cpus, num_gpus), ray_options or {})

    def map(
        self,
        dataset: ray.data.Dataset,
        worker: type[Worker],
        model: Model,
        arguments: tuple[Any, ...],
        batch_size: int,
        ordered: bool,
    ) -> ray.data.Dataset:
        share = self.share.for_model(model)
        artifact = ray.put(model._bytes())
        result = dataset.map_batches(
            worker,
            fn_constructor_args=(artifact, model._executor, share, *arguments),
            batch_format="pyarrow",  # Kept columns would lose their nulls and types in NumPy.
            batch_size=batch_size,
            compute=self.pool,
            num_cpus=share.num_cpus,
            num_gpus=share.num_gpus,
            udf_modifying_row_count=False,
            **self.ray_options,
        )
        return _in_order(result) if ordered else result


def _check_known(dataset: ray.data.Dataset, columns: Columns | TextColumns) -> None:
    """Asking for columns that Ray does not know yet would run the dataset. Workers check those."""
    if names := dataset.columns(fetch_if_missing=False):
        columns.check(names)


def _in_order(dataset: ray.data.Dataset) -> ray.data.Dataset:
    # A dataset shares its settings with the one that it was made from, until it is copied.
    own = dataset.copy(dataset, _deep_copy=True)
    own.context.execution_options.preserve_order = True
    return own


def _compiled(model: Model | Source, options: Mapping[str, Any]) -> Model:
    if isinstance(model, Model):
        _refuse_options(set(options))
        return model
    if isinstance(model, str | os.PathLike) and _core.names_artifact(os.fsdecode(model)):
        _refuse_options(set(options) - {"executor"})
        return trivet.load(model, **options)
    return trivet.compile(model, **options)


def _refuse_options(names: set[str]) -> None:
    if names:
        raise InputError(f"the model is compiled already, and takes no {', '.join(sorted(names))}")


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def _pool(workers: int | tuple[int, int] | None) -> ray.data.ActorPoolStrategy:
    if workers is None:
        return ray.data.ActorPoolStrategy()
    match workers if isinstance(workers, Sequence) else (workers, workers):
        case least, most if _is_count(least) and _is_count(most) and least <= most:
            return ray.data.ActorPoolStrategy(min_size=int(least), max_size=int(most))
    raise InputError(f"workers must be a count or a pair (least, most), from 1 up, not {workers!r}")


def _batch_size(wanted: int | None, fixed: int | None) -> int:
    if wanted is None:
        return fixed or _DEFAULT_BATCH_SIZE
    if not _is_count(wanted):
        raise InputError(f"batch_size must be a count from 1 up, not {wanted!r}")
    if fixed and wanted != fixed:
        raise InputError(
            f"batch_size is {wanted}, but the model's is fixed at {fixed}: leave batch_size out, "
            "or name the first size of each input with shapes when compiling"
        )
    return int(wanted)
