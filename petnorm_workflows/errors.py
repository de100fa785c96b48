"""The error that users see as one line, without a traceback."""


class PetnormError(Exception):
    """An input that cannot be processed. The message names the cause."""
