"""The exceptions that abort tracing.

Each message is a predicate whose subject is the user's function, such as "uses print".

These errors derive from `BaseException`, so that the user's `except Exception` does not catch them.
"""


class UntraceablePathError(BaseException):
    """The current path through the function has to run in Python."""


class UntraceableFunctionError(BaseException):
    """Every call of the function has to run in Python."""
