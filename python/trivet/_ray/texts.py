"""A table's column of texts, and that of their vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa  # type: ignore[import-untyped]

from trivet._errors import InputError
from trivet._ray.columns import kept_of, quoted


@dataclass(frozen=True)
class TextColumns:
    column: str
    output: str
    keep: list[str] | None

    def check(self, names: Sequence[str]) -> None:
        """Refuses a table whose columns, by these names, do not serve."""
        if self.column not in names:
            raise InputError(
                f'the dataset has {quoted(names)}, and no column "{self.column}": name the one '
                "that has the texts, as in column=..."
            )
        if self.output in kept_of(names, self.keep):
            raise InputError(
                f'the vectors would replace the column "{self.output}": name another, as in '
                "output=..., or leave the column out of keep"
            )

    def texts(self, table: pa.Table) -> list[str]:
        self.check(table.column_names)
        texts: list[str] = table[self.column].to_pylist()
        if None in texts:
            advice = "fill them, or filter those rows out"
            raise InputError(f'column "{self.column}" has missing values: {advice}')
        if not all(isinstance(text, str) for text in texts):
            raise InputError(f'column "{self.column}" holds {table[self.column].type}, not texts')
        return texts
