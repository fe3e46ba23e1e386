"""Runs `bpe` subcommands in the test's process, which is faster than a subprocess."""

import io
from contextlib import redirect_stdout

from bpe_ros.app.cli import parse_command_line


def run_bpe(*arguments):
    """Return the standard output of a subcommand that succeeds. A `BpeError` propagates."""
    options = parse_command_line([str(argument) for argument in arguments])
    with redirect_stdout(io.StringIO()) as output:
        exit_code = options.handler(options)
    assert not exit_code, output.getvalue()
    return output.getvalue()
