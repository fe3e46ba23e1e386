"""The argument parser and entry point of the `bpe` command."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from bpe_ros.app import subcommands
from bpe_ros.core.process import run_main

Handler = Callable[[argparse.Namespace], int | None]


def main() -> int:
    """Run the command in `sys.argv`, and return its exit code."""
    return run_main(_run_subcommand)


def parse_command_line(command_line: list[str]) -> argparse.Namespace:
    """Parse the arguments after `bpe`, or exit with a usage message if they are invalid.

    Returns:
        The options, the subcommand's `handler`, and its `setting_arguments` if it accepts any.
    """
    parser = _create_parser()
    arguments, remainder = parser.parse_known_args(command_line)
    if not remainder:
        return arguments
    has_unknown_option = any(argument.startswith("-") for argument in remainder)
    if has_unknown_option or "setting_arguments" not in arguments:
        parser.error(f"unrecognized arguments: {' '.join(remainder)}")
    arguments.setting_arguments += remainder  # argparse ends a positional list at an option
    return arguments


def _run_subcommand() -> int | None:
    arguments = parse_command_line(sys.argv[1:] or ["--help"])
    handler: Handler = arguments.handler
    return handler(arguments)


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "bpe", description="Learn a robot controller by trial and error."
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add_subcommand(name: str, handler: Handler, summary: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(handler=handler)
        return subparser

    learn = add_subcommand(
        "learn", subcommands.run_learn, "learn a controller, with a learner node and a runner node"
    )
    _add_setting_arguments(learn)
    learn.add_argument("--no-ros", action="store_true", help="run in one process, without nodes")

    library = add_subcommand(
        "library", subcommands.run_library, "learn a family of tasks into run_dir, for library:="
    )
    _add_setting_arguments(library)

    identify = add_subcommand(
        "identify", subcommands.run_identify, "move a robot to identify its dynamics, for model:="
    )
    _add_setting_arguments(identify)

    fit = add_subcommand(
        "fit", subcommands.run_fit, "identify a robot's dynamics from recordings:=[..], for model:="
    )
    _add_setting_arguments(fit)

    evaluate = add_subcommand(
        "evaluate", subcommands.run_evaluate, "score a run's controller on new simulated episodes"
    )
    _add_run_argument(evaluate)
    _add_setting_arguments(evaluate)
    evaluate.add_argument("--json", action="store_true", help="print JSON")

    report = add_subcommand(
        "report", subcommands.run_report, "write a run's report.html, or compare several runs"
    )
    report.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run's directory")
    report.add_argument(
        "-o", "--output", type=Path, help="the file to write; comparison.html for several runs"
    )

    watch = add_subcommand(
        "watch", subcommands.run_watch, "show a run's controller in PyBullet's GUI, or write a GIF"
    )
    _add_run_argument(watch)
    _add_trust_argument(watch)
    watch.add_argument("--gif", type=Path, help="the file to write")

    deploy = add_subcommand(
        "deploy",
        subcommands.run_deploy,
        "run a controller, or a library's trajectory for a target, on a robot behind the guard",
    )
    _add_run_argument(deploy)
    _add_setting_arguments(deploy)

    export = add_subcommand(
        "export",
        subcommands.run_export,
        "write a trajectory as .yaml or .csv, or a feedback policy as .onnx",
    )
    _add_run_argument(export)
    _add_trust_argument(export)
    export.add_argument("--to", type=Path, required=True, metavar="FILE", help="the file to write")
    export.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")

    check = add_subcommand(
        "check", subcommands.run_check, "test a task and the robot's topics without moving anything"
    )
    _add_setting_arguments(check)

    reproduce = add_subcommand(
        "reproduce", subcommands.run_reproduce, "repeat the experiment of one of the two papers"
    )
    reproduce.add_argument("paper", choices=["pendulum", "arm"])
    _add_setting_arguments(reproduce)

    add_subcommand("settings", subcommands.run_settings, "list every setting, as Markdown")
    return parser


def _add_run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run's directory")


def _add_setting_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "setting_arguments",
        nargs="*",
        metavar="[FILE] name:=value",
        help="a YAML file of settings, and overrides; `bpe settings` lists them",
    )


def _add_trust_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "setting_arguments",
        nargs="*",
        metavar="trust_code:=true",
        help="allow the run's code to execute",
    )
