"""The errors that end a command with a message and no traceback."""


class UserError(Exception):
    """A mistake that the user can fix. The message names the cause and the fix."""


class DivergedError(Exception):
    """A loss stopped being finite."""
