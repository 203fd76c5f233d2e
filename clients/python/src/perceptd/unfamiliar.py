"""Warns of the values that a model was not prepared for."""

import warnings
from collections import Counter

from .connection import Message
from .errors import UnfamiliarValues


class Unfamiliar:
    """Summed over the replies for one table."""

    def __init__(self) -> None:
        self._rows: Counter[tuple[str, str]] = Counter()
        self._examples: dict[tuple[str, str], str] = {}

    def add(self, reply: Message, earlier_rows: int = 0) -> None:
        for what, columns in (("unseen", reply.unseen), ("out of range", reply.out_of_range)):
            for values in columns:
                key, row = (values.column, what), earlier_rows + values.first_row
                self._rows[key] += values.rows
                self._examples.setdefault(key, f"{values.example!r} in row {row}")

    def warn(self) -> None:
        parts = []
        for (column, what), rows in self._rows.most_common(10):
            example = self._examples[column, what]
            parts.append(f"column {column!r} is {what} in {rows} of the rows, as with {example}")
        if parts:
            warnings.warn("; ".join(parts), UnfamiliarValues, stacklevel=3)
