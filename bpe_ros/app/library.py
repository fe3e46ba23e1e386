"""`bpe library`: learns a family of tasks, or collects finished runs, into a directory."""

import json
import shlex
from pathlib import Path

import numpy as np

from bpe_ros.app.progress import print_resume_command
from bpe_ros.app.progress_bar import ProgressBar
from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import lock_directory, write_atomically
from bpe_ros.core.process import PROGRAM_NAME, format_shell_path
from bpe_ros.library.collection import collect_runs
from bpe_ros.library.family import TaskFamily
from bpe_ros.library.smoothing import smooth_library
from bpe_ros.optimizers.pca import Pca
from bpe_ros.policies.base import Policy
from bpe_ros.settings import TASK_SETTING_NAMES, Settings
from bpe_ros.settings.conversion import PARAMS_PREFIX
from bpe_ros.simulation.pool import create_pool
from bpe_ros.storage.library import Library, load_library_file, save_library_file
from bpe_ros.storage.returns import format_return
from bpe_ros.storage.run_directory import RunDirectory, create_run_directory
from bpe_ros.storage.run_settings import load_resumed_settings
from bpe_ros.storage.snapshot import create_snapshot
from bpe_ros.training.problem import create_problem

VARIANCE_PLOT_FILE = "variance.png"


def build_library(settings: Settings) -> Path:
    """Create or complete the library in `run_dir`, print progress, and return its directory."""
    if settings.resume:  # `tasks` may be increased
        stored_settings = load_resumed_settings(settings.replace(tasks=None))
        settings = stored_settings.replace(tasks=settings.tasks or stored_settings.tasks)
    # `collect_runs` and `TaskFamily` both validate the settings before anything is written.
    task_source = (
        collect_runs(settings.runs, settings.trust_code) if settings.runs else TaskFamily(settings)
    )
    directory = create_run_directory(settings.run_dir, f"library-{settings.task}")
    with lock_directory(directory.path):
        if not settings.resume:
            directory.require_empty(", or add resume:=true to continue it")
            create_snapshot(settings, directory.path)
        directory.save_settings(settings)
        if isinstance(task_source, TaskFamily):
            library = _learn_library(task_source, settings, directory)
            example_settings = task_source.task_settings[0]
        else:
            library = task_source.library
            example_settings = task_source.example_settings
            save_library_file(library, directory.path)
        _report_failed_tasks(library)
        _report_principal_components(library, create_problem(example_settings).policy, directory)
    _print_next_commands(library, example_settings, format_shell_path(directory.path))
    return directory.path


def _learn_library(family: TaskFamily, settings: Settings, directory: RunDirectory) -> Library:
    """Learn the tasks that the library in `directory` lacks, and save it after each task."""
    library = load_library_file(directory.path) if directory.library_path.exists() else None
    solved_count = 0 if library is None else len(library)
    task_count = len(family.task_settings)
    if solved_count > task_count:
        raise BpeError(f"tasks is {task_count}, but the library already has {solved_count}")
    task_budgets = [task_settings.episodes or 0 for task_settings in family.task_settings]
    cumulative_budgets = np.cumsum([0, *task_budgets])
    total_budget = cumulative_budgets[-1] + task_count * family.smoothing_budget
    shell_path = format_shell_path(directory.path)
    print(
        f"Learning {task_count} tasks that differ in {', '.join(family.setting_names)}, with up to "
        f"{total_budget:,} episodes, in {shell_path}. The first few take longest.",
        flush=True,
    )
    progress_bar = ProgressBar(cumulative_budgets[solved_count], cumulative_budgets[-1])
    try:
        with progress_bar, create_pool(settings) as pool:
            for extended_library in family.learn_tasks(pool, library):
                library = extended_library
                save_library_file(library, directory.path)
                task_return = format_return(library.returns[-1])
                description = f"task {len(library)} of {task_count}, return {task_return}"
                progress_bar.update_progress(cumulative_budgets[len(library)], description)
            assert library is not None
            if family.smoothing_budget and library.smoothed_solutions is None:
                library = smooth_library(library, family.problem.policy, family.task_settings, pool)
                save_library_file(library, directory.path)
    except KeyboardInterrupt:
        print_resume_command("library", shell_path)
        raise
    return library


def _report_failed_tasks(library: Library) -> None:
    """Print how many tasks have no valid solution, or raise `BpeError` if none has one."""
    failed_count = np.count_nonzero(np.isneginf(library.returns))
    cause = "the controller violates a limit, or does not meet the success criterion"
    if failed_count == len(library):
        raise BpeError(f"all {failed_count} tasks of the library failed: {cause}")
    if failed_count:
        print(f"{failed_count} of {len(library)} tasks failed: {cause}.", flush=True)


def _report_principal_components(library: Library, policy: Policy, directory: RunDirectory) -> None:
    """Print the library's size and rank, and plot the variance of its solutions."""
    from bpe_ros.app.variance_plot import plot_explained_variance  # imports Matplotlib

    pca = Pca.from_rows(policy.project_onto_basis(library.solutions - library.solutions[0]))
    size_text = (
        f"The library holds {len(library)} tasks, "
        f"which took {library.episode_counts.sum():,.0f} episodes."
    )
    if not pca.rank:
        print(f"{size_text} Their solutions are all the same.", flush=True)
        return
    plot_path = directory.path / VARIANCE_PLOT_FILE
    write_atomically(plot_path, plot_explained_variance(pca))
    explained_fraction = pca.cumulative_explained_fractions[pca.rank - 1]
    print(
        f"{size_text} {pca.rank} of {policy.parameter_count:,} directions explain "
        f"{explained_fraction:.1%} of their variance: see {format_shell_path(plot_path)}",
        flush=True,
    )


def _print_next_commands(library: Library, example_settings: Settings, shell_path: str) -> None:
    """Print commands that use the library, for the task of `example_settings`."""
    default_values = Settings().model_dump(mode="json")
    example_values = example_settings.model_dump(mode="json")
    task_arguments = [
        _format_argument(name, example_values[name])
        for name in (*TASK_SETTING_NAMES, "backend")
        if example_values[name] != default_values[name] or name in library.setting_names
    ]
    learn_arguments = " ".join([*task_arguments, f"library:={shell_path}"])
    print(f"Adapt the library to a new task with:\n  {PROGRAM_NAME} learn {learn_arguments}")
    if all(name.startswith(PARAMS_PREFIX) for name in library.setting_names):
        target_arguments = " ".join(
            _format_argument(name, example_settings.get_value(name))
            for name in library.setting_names
        )
        print(f"Or deploy it directly:\n  {PROGRAM_NAME} deploy {shell_path} {target_arguments}")


def _format_argument(name: str, value: object) -> str:
    """Return `name:=value`, quoted for a shell."""
    text = value if isinstance(value, str) else json.dumps(value)
    return f"{name}:={shlex.quote(text)}"
