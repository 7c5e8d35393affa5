"""The errors that end a command with a message and no traceback."""

import re
from typing import Any

# Characters that a terminal may take for orders, and halves of characters, which cannot be printed.
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class UserError(Exception):
    """A mistake that the user can fix. The message names the cause and the fix."""

    exit_code = 2

    def __str__(self) -> str:
        """It may quote a stranger's files."""
        return "\n".join(CONTROL.sub("?", line) for line in super().__str__().split("\n"))


def wrong_argument(name: str, value: Any, wanted: str) -> UserError:
    return UserError(f"{name} is {value!r:.40}, but must be {wanted}.")


def check_types(kind: Any, **given: Any) -> None:
    """Refuses, by its name, an argument that is not of this class or union."""
    for name, value in given.items():
        if not isinstance(value, kind):
            raise wrong_argument(name, value, getattr(kind, "__name__", None) or str(kind))


class ExhaustedError(UserError):
    """Not as many new sentences could be had as were asked for."""


class NoServerError(UserError):
    """The same call would work with a server. The command line adds the command."""


class DamagedError(UserError):
    """What was read is not what was written."""

    def __init__(self, path: object, fix: str = "Restore it from a copy."):
        super().__init__(f"{path} is missing or damaged. {fix}")


class DivergedError(Exception):
    """A loss stopped being finite, or fell without end."""

    exit_code = 1


class Interrupted(BaseException):
    """A signal asked the run to stop. Like KeyboardInterrupt, `except Exception` lets it pass."""

    def __init__(self, signal_number: int):
        super().__init__("Stopped. The same command goes on from what it had saved.")
        self.exit_code = 128 + signal_number
