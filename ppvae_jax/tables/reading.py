"""What a user says about how to read a file."""

import numbers
from typing import Any, NamedTuple

from ppvae_jax.errors import wrong_argument

_MARKS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_NUMBERED = "text_column", "label_column", "sheet"


class Reading(NamedTuple):
    """The flags of every command that reads a file. None leaves the choice to the reader."""

    text_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    split: str | None = None
    label_separator: str | None = None
    missing: str | None = None

    @classmethod
    def of(cls, **given: Any) -> "Reading":
        """From a Python call's keywords."""
        for field, value in given.items():
            if field in _NUMBERED and isinstance(value, numbers.Integral) and value is not True:
                given[field] = str(value)
            elif field in _NUMBERED and value == "":
                given[field] = None
            elif not (value is None or (isinstance(value, str) and value)):
                raise wrong_argument(
                    field, value, "a name" + ", or a number" * (field in _NUMBERED)
                )
        return cls(**given)

    def given(self) -> set[str]:
        """The names of the fields that are set."""
        return {field for field, value in self._asdict().items() if value is not None}

    def spelled(self, fields: set[str]) -> str:
        """Some of the fields as they are typed, such as `--sheet '2'`."""
        flags = (f"--{field.replace('_', '-')} {getattr(self, field)!r}" for field in fields)
        return " and ".join(sorted(flags))


def mark_of(separator: str | None) -> str | None:
    """A separator as it stands in a file. It is empty for "none"."""
    return separator and {**_MARKS, "none": ""}.get(separator.lower(), separator)
