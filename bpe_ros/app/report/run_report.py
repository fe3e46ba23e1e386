"""The report of one run, or the comparison of several."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bpe_ros.app.colors import get_run_color
from bpe_ros.app.report.animation import Animation, create_animation
from bpe_ros.app.report.joint_section import create_joint_section
from bpe_ros.app.report.learning_curves import Metrics, plot_learning_curves
from bpe_ros.app.report.motion_section import create_motion_section
from bpe_ros.app.report.page import Table, write_page
from bpe_ros.app.verdict import PLATFORM_PHRASES, classify_outcome
from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import require_replaceable
from bpe_ros.settings import Settings
from bpe_ros.storage.episode_log import EpisodeEntry, read_episode_entries
from bpe_ros.storage.file_names import FITTED_URDF_FILE
from bpe_ros.storage.outcome import Outcome, Platform
from bpe_ros.storage.preview import EpisodePreview, load_preview
from bpe_ros.storage.returns import format_return
from bpe_ros.storage.run_directory import RunDirectory

DEFAULT_COMPARISON_PATH = Path("comparison.html")


@dataclass(frozen=True, eq=False)
class _RunData:
    name: str
    directory: RunDirectory
    settings: Settings
    metrics: Metrics
    outcome: Outcome
    preview: EpisodePreview | None


@dataclass(frozen=True)
class _AnimationSection:
    heading: str
    animation: Animation


@dataclass(frozen=True)
class _SettingsSection:
    """The tables of settings. `default_table` has the settings that no run changed."""

    main_table: Table
    default_table: Table


def write_report(directories: Sequence[RunDirectory], path: Path | None = None) -> Path:
    """Write the report of one or more runs, and return its path. No stored code is executed.

    Args:
        path: the output file. The default is a single run's `report.html`, or `comparison.html`.
    """
    is_comparison = len(directories) > 1
    if path is None and not is_comparison and (directories[0].path / FITTED_URDF_FILE).exists():
        raise BpeError(
            f"{directories[0].report_path} is the report of a fit, and is kept; "
            "name another file with --output"
        )
    if path is None:
        path = DEFAULT_COMPARISON_PATH if is_comparison else directories[0].report_path
    require_replaceable(path, (".html", ".htm"))
    runs = _load_runs(directories)
    run_names = [run.name for run in runs]
    detail_sections = {} if is_comparison else _create_detail_sections(runs[0])
    write_page(
        path,
        "run.html",
        title=f"{len(runs)} runs compared" if is_comparison else run_names[0],
        result_table=_create_result_table(runs),
        learning_curves=plot_learning_curves(run_names, [run.metrics for run in runs]),
        animation_sections=_create_animation_sections(runs),
        settings_section=_create_settings_section(runs),
        **detail_sections,
    )
    return path


def _load_runs(directories: Sequence[RunDirectory]) -> list[_RunData]:
    names = [directory.path.absolute().name for directory in directories]
    if len(set(names)) < len(names):
        names = [str(directory.path) for directory in directories]
    return [
        _RunData(
            name=name,
            directory=directory,
            settings=directory.load_settings(),
            metrics=directory.load_metrics(),
            outcome=directory.load_outcome(),
            preview=load_preview(directory.path),
        )
        for name, directory in zip(names, directories, strict=True)
    ]


def _create_result_table(runs: list[_RunData]) -> Table:
    rows = [
        [
            run.name,
            f"{run.metrics['episodes'][-1]:,.0f}",
            str(run.outcome.initial_return),
            f"{run.outcome.final_return} {PLATFORM_PHRASES[run.outcome.platform]}",
            str(classify_outcome(run.outcome, run.metrics)),
        ]
        for run in runs
    ]
    return Table(["Run", "Episodes", "Initial controller", "Final controller", "Verdict"], rows)


def _create_animation_sections(runs: list[_RunData]) -> list[_AnimationSection]:
    sections = []
    for run_index, run in enumerate(runs):
        if run.preview is None:
            continue
        source = PLATFORM_PHRASES[Platform.SIMULATION]
        if run.preview.is_recorded:
            source = f"recorded {PLATFORM_PHRASES[run.outcome.platform]}"
        heading = f"{run.name}: {source}" if len(runs) > 1 else source.capitalize()
        animation = create_animation(run.preview, get_run_color(run_index))
        sections.append(_AnimationSection(heading, animation))
    return sections


def _create_detail_sections(run: _RunData) -> dict[str, object]:
    """Return the sections that a comparison omits, by their names in the template."""
    sections: dict[str, object] = {"episode_table": _create_episode_table(run.directory)}
    if run.preview is not None:
        sections["joint_section"] = create_joint_section(run.preview)
        sections["motion_section"] = create_motion_section(run.preview)
    if run.settings.tune:
        from bpe_ros.app.report.tuning_section import create_tuning_section  # imports SciPy

        sections["tuning_section"] = create_tuning_section(run.directory)
    return sections


def _create_episode_table(directory: RunDirectory) -> Table:
    rows = []
    for episode in read_episode_entries(directory.path):
        return_text = (
            "" if episode.episode_return is None else format_return(episode.episode_return)
        )
        rows.append([str(episode.number), return_text, _format_cause(episode)])
    return Table(["Episode", "Return", "Cause"], rows)


def _format_cause(episode: EpisodeEntry) -> str:
    if episode.fault is None:
        return ""
    return f"failed: {episode.fault}" if episode.is_scored else f"repeated: {episode.fault}"


def _create_settings_section(runs: list[_RunData]) -> _SettingsSection:
    main_names = {"seed"}
    if not all(run.settings.tune for run in runs):
        main_names |= {"task", "backend"}
    stored_values = [run.settings.get_stored_values() for run in runs]
    main_rows = []
    default_rows = []
    for name, default in Settings().get_stored_values().items():
        values_by_run = [run_values[name] for run_values in stored_values]
        row = [name, *("" if value is None else str(value) for value in values_by_run)]
        if name in main_names or any(value != default for value in values_by_run):
            main_rows.append(row)
        else:
            default_rows.append(row)
    headings = ["Setting", *(run.name for run in runs)]
    return _SettingsSection(Table(headings, main_rows), Table(headings, default_rows))
