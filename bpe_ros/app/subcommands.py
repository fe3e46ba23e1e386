"""The handlers of the `bpe` subcommands. An integer return value is the exit code.

A handler imports its dependencies when it is called, so that `bpe --help` loads none of them.
"""

import importlib
import json
from argparse import Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bpe_ros.settings import Settings


def run_learn(arguments: Namespace) -> int:
    settings = _load_settings("learn", arguments.setting_arguments)
    if not arguments.no_ros:
        from bpe_ros.ros.supervisor import run_stack

        return run_stack("learn", settings)

    from bpe_ros.app.progress import show_progress
    from bpe_ros.training.session import open_local_session

    with open_local_session(settings) as (session, evaluator), show_progress(session) as progress:
        session.learn(evaluator, progress.show_iteration)
    return 0


def run_library(arguments: Namespace) -> None:
    from bpe_ros.app.library import build_library

    build_library(_load_settings("library", arguments.setting_arguments))


def run_identify(arguments: Namespace) -> int:
    from bpe_ros.ros.supervisor import run_stack

    return run_stack("identify", _load_settings("identify", arguments.setting_arguments))


def run_fit(arguments: Namespace) -> None:
    from bpe_ros.app.fit import fit_model

    print(fit_model(_load_settings("fit", arguments.setting_arguments)))


def run_evaluate(arguments: Namespace) -> None:
    from bpe_ros.settings.loading import parse_arguments
    from bpe_ros.training.evaluation import evaluate_run

    settings_file, overrides = parse_arguments(arguments.setting_arguments)
    summary = evaluate_run(arguments.run, settings_file, overrides)
    print(json.dumps(summary.to_json()) if arguments.json else summary)


def run_report(arguments: Namespace) -> None:
    from bpe_ros.app.report.run_report import write_report
    from bpe_ros.storage.run_directory import RunDirectory

    print(write_report([RunDirectory(path) for path in arguments.runs], arguments.output))


def run_watch(arguments: Namespace) -> None:
    from bpe_ros.app.watch import watch_run

    trust_code = _parse_trust_code("watch", arguments.setting_arguments)
    watch_run(arguments.run, arguments.gif, trust_code)


def run_deploy(arguments: Namespace) -> int:
    from bpe_ros.ros.supervisor import run_stack

    settings = _load_settings("deploy", arguments.setting_arguments, run_dir=arguments.run)
    return run_stack("deploy", settings)


def run_export(arguments: Namespace) -> None:
    from bpe_ros.app.export import export_controller

    trust_code = _parse_trust_code("export", arguments.setting_arguments)
    print(export_controller(arguments.run, arguments.to, arguments.overwrite, trust_code))


def run_check(arguments: Namespace) -> int:
    from bpe_ros.ros import check

    return check.run_check(_load_settings("check", arguments.setting_arguments))


def run_reproduce(arguments: Namespace) -> None:
    from bpe_ros.storage.run_directory import create_run_directory

    # `check` accepts any setting. The experiment itself rejects unsupported settings.
    settings = _load_settings("check", arguments.setting_arguments)
    output_directory = create_run_directory(settings.run_dir, f"reproduce-{arguments.paper}")
    output_directory.require_empty()
    experiment = importlib.import_module(f"bpe_ros.app.reproduce.{arguments.paper}")
    experiment.reproduce_experiment(settings, output_directory.path)


def run_settings(arguments: Namespace) -> None:
    from bpe_ros.settings.reference_page import render_settings_page

    print(render_settings_page(), end="")


def _load_settings(
    subcommand: str, setting_arguments: list[str], **fixed_values: object
) -> "Settings":
    from bpe_ros.settings.loading import parse_arguments
    from bpe_ros.storage.run_settings import load_command_settings

    settings_file, overrides = parse_arguments(setting_arguments)
    return load_command_settings(subcommand, settings_file, {**overrides, **fixed_values})


def _parse_trust_code(subcommand: str, setting_arguments: list[str]) -> bool:
    """Return the value of `trust_code`, which is the only setting that `subcommand` accepts."""
    from bpe_ros.settings.loading import load_settings, parse_arguments
    from bpe_ros.settings.usage import reject_settings

    settings_file, overrides = parse_arguments(setting_arguments)
    rejected_names = [name for name in (settings_file, *overrides) if name and name != "trust_code"]
    reject_settings(rejected_names, f"bpe {subcommand}")
    return load_settings(None, overrides).trust_code
