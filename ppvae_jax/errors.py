"""The errors that end a command with a message and no traceback."""


class UserError(Exception):
    """A mistake that the user can fix. The message names the cause and the fix."""

    exit_code = 2


class ExhaustedError(UserError):
    """Not as many new sentences could be had as were asked for."""


class DivergedError(Exception):
    """A loss stopped being finite, or fell without end."""

    exit_code = 1


class Interrupted(BaseException):
    """A signal asked the run to stop. Like KeyboardInterrupt, `except Exception` lets it pass."""

    def __init__(self, signal_number: int):
        super().__init__("Stopped. The same command takes up any training from its checkpoint.")
        self.exit_code = 128 + signal_number
