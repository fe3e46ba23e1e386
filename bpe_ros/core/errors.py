"""The exception whose message is meant for the user."""


class BpeError(ValueError):
    """An error that the user can correct. Commands print its message without a traceback."""
