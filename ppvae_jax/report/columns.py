"""The columns of a score table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Row = Mapping[str, Any]


class Column(NamedTuple):
    key: str
    heading: str
    decimals: int

    def cell(self, row: Row) -> str:
        if self.key not in row:
            return ""
        return "tie" if row[self.key] is None else f"{row[self.key]:.{self.decimals}f}"


_COLUMNS = (
    Column("accuracy", "accuracy", 3),
    Column("log_variance", "log-var", 1),
    Column("distinct_1", "dist-1", 3),
    Column("distinct_2", "dist-2", 3),
    Column("unique", "unique", 2),
    Column("novel", "novel", 2),
    Column("perplexity", "perplexity", 0),
    Column("kl", "KL", 1),
)


def columns(rows: Sequence[Row]) -> list[Column]:
    """Those in which some row has a figure."""
    return [c for c in _COLUMNS if any(row.get(c.key) is not None for row in rows)]


def label(row: Row) -> str:
    return f"{row['setting']} {row['value']:g}" if "setting" in row else row["method"]
