"""What a user says about how to read a file."""

from typing import NamedTuple


class Reading(NamedTuple):
    """The flags of every command that reads a file. None leaves the choice to the reader."""

    text_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    split: str | None = None

    def given(self) -> set[str]:
        """The names of the fields that are set."""
        return {field for field, value in self._asdict().items() if value is not None}

    def spelled(self, fields: set[str]) -> str:
        """Some of the fields as they are typed, such as `--sheet '2'`."""
        flags = (f"--{field.replace('_', '-')} {getattr(self, field)!r}" for field in fields)
        return " and ".join(sorted(flags))
