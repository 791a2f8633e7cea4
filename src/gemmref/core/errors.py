"""The errors that users are meant to see."""


class UsageError(ValueError):
    """Bad usage or input. The message names the cause, and front ends print it without a traceback."""
