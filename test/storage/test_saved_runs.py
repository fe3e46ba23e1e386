"""Every run that a released version wrote can be opened."""

import math

import numpy as np
import pytest
import yaml

from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.faults import FaultCode
from bpe_ros.core.files import load_arrays
from bpe_ros.settings import Settings
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.storage.episode_log import compute_episode_key, read_episode_entries
from bpe_ros.storage.library import load_library_file
from bpe_ros.storage.migrations.checkpoint import migrate_checkpoint
from bpe_ros.storage.outcome import Phase, Platform
from bpe_ros.storage.preview import load_preview, save_preview
from bpe_ros.storage.recorded_episodes import (
    find_best_complete_episode,
    list_solution_entries,
    read_recorded_episodes,
)
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.run_settings import (
    load_deployment_settings,
    load_resumed_settings,
    load_task_settings,
)
from bpe_ros.storage.traits import compute_traits, require_matching_traits
from bpe_ros.tasks import create_task
from test.support.saved_runs import (
    FORMAT_DIRECTORIES,
    SAVED_DIRECTORY,
    copy_saved_directory,
    list_saved_directories,
    load_expected_values,
)

TRAINING_STREAM = 1  # the saved runs seeded their generators with [seed, episode count, stream]


def create_saved_task(relative_path):
    settings = load_task_settings(RunDirectory(SAVED_DIRECTORY / relative_path))
    return create_task(settings, load_user_code=False)


@pytest.mark.parametrize("directory", FORMAT_DIRECTORIES, ids=lambda path: path.name)
def test_controllers_reproduce_released_outputs(directory):
    expected_values = load_expected_values(directory)
    actions = load_controller(directory / "pendulum")(expected_values["observations"])
    np.testing.assert_allclose(actions, expected_values["actions"], rtol=1e-9)
    positions = load_controller(directory / "arm").trajectory()
    np.testing.assert_allclose(positions[150], expected_values["arm_at_step_150"], rtol=1e-9)


@pytest.mark.parametrize("relative_path", list_saved_directories("controller.npz"))
def test_run_files_are_readable(relative_path):
    run = RunDirectory(SAVED_DIRECTORY / relative_path)
    controller = load_controller(run.path)
    initial_controller = load_controller(run.initial_controller_path)
    assert controller.members.shape[1] == initial_controller.members.shape[1]
    metrics = run.load_metrics()
    assert len(metrics["iteration"]) == load_arrays(run.checkpoint_path)["rows"]
    outcome = run.load_outcome()
    assert outcome.platform is Platform.from_settings(run.load_settings())
    assert outcome.final_return.mean == pytest.approx(metrics["controller_return"][-1])
    assert outcome.check_controller() is None
    preview = load_preview(run.path)
    assert controller.joints == (preview.model.joint_names if preview else ())


@pytest.mark.slow
@pytest.mark.parametrize("relative_path", list_saved_directories("controller.npz"))
def test_resumed_settings_create_a_compatible_task(relative_path):
    run_path = SAVED_DIRECTORY / relative_path
    settings = load_resumed_settings(Settings(run_dir=run_path, resume=True, trust_code=True))
    task = create_task(settings, load_user_code=False)
    assert task.is_policy_compatible(load_controller(run_path).policy, task.create_policy())


@pytest.mark.parametrize("relative_path", list_saved_directories("library.npz"))
@pytest.mark.slow
def test_library_matches_its_task(relative_path):
    library = load_library_file(SAVED_DIRECTORY / relative_path)
    task = create_saved_task(relative_path)
    policy = library.reconstruct_policy(task.create_policy())
    assert library.solutions.shape == (len(library.contexts), policy.parameter_count)
    required_keys = task.get_traits() | policy.get_traits()
    stored_traits = {key: value for key, value in library.traits.items() if key in required_keys}
    assert "policy" in stored_traits
    require_matching_traits(stored_traits, compute_traits(task, policy), relative_path)


def test_library_is_deployed_as_a_server_unless_it_is_given_params():
    run_path = SAVED_DIRECTORY / "format-2/own/targets"
    assert load_deployment_settings(Settings(run_dir=run_path)).wait_for_targets
    overrides = Settings(run_dir=run_path, params={"target": [0.42, 0.48]})
    assert not load_deployment_settings(overrides).wait_for_targets


def test_format_1_settings_keep_their_defaults():
    directory = SAVED_DIRECTORY / "format-1/own"
    assert not load_task_settings(RunDirectory(directory / "robot")).model_based
    assert load_task_settings(RunDirectory(directory / "gains")).policy == "pd"


@pytest.mark.parametrize(
    ("relative_path", "expected_phase"),
    [
        ("format-2/more/confirmed", Phase.MODEL_CONFIRMED),
        ("format-2/more/dropped", Phase.MODEL_DROPPED),
        ("format-2/more/fitted", Phase.MODEL_FREE),
    ],
)
def test_note_is_migrated_to_phase(relative_path, expected_phase):
    run = RunDirectory(SAVED_DIRECTORY / relative_path)
    assert run.load_outcome().phase is expected_phase
    state = migrate_checkpoint(load_arrays(run.checkpoint_path), None, run.controller_path)
    assert state["phase"] == expected_phase
    assert state["backtrack_fraction"] == 0
    assert "note" not in state


@pytest.mark.parametrize(
    ("stored_state", "expected_phase", "expected_fraction"),
    [
        ({"note": "", "rounds": 1}, Phase.MODEL_BASED, 0),
        (
            {"note": "Only the robot knows this reward, so the search goes by returns alone."},
            Phase.MODEL_UNAVAILABLE,
            0,
        ),
        (
            {
                "note": "The search ended on a limit, so its controller was taken 30% of the way "
                "back."
            },
            Phase.MODEL_FREE,
            0.3,
        ),
    ],
)
def test_remaining_notes_are_migrated(stored_state, expected_phase, expected_fraction):
    state = migrate_checkpoint(stored_state | {"format": 2}, None, None)
    assert state["phase"] == expected_phase
    assert state["backtrack_fraction"] == expected_fraction


def test_stored_failure_gets_unspecified_code():
    paths = SAVED_DIRECTORY.rglob("result.yaml")
    path = next(path for path in paths if yaml.safe_load(path.read_text())["failure"])
    fault = RunDirectory(path.parent).load_outcome().last_fault
    assert fault.code is FaultCode.UNSPECIFIED
    assert fault.message == yaml.safe_load(path.read_text())["failure"]


def test_format_1_outcome_has_no_initial_return():
    outcome = RunDirectory(SAVED_DIRECTORY / "format-1/arm").load_outcome()
    assert math.isnan(outcome.initial_return.mean)
    assert outcome.initial_return.episode_count == 0


def test_episode_keys_of_a_robot_run_are_reproduced():
    run_path = SAVED_DIRECTORY / "format-2/more/confirmed"
    task = create_saved_task(run_path)
    entries = read_episode_entries(run_path)
    assert len(entries) == 2
    for round_index, entry in enumerate(entries):
        conditions = task.sample_conditions(
            np.random.default_rng([0, round_index, TRAINING_STREAM]), 1
        )
        members = load_controller(entry.get_candidate_path(run_path)).members
        assert compute_episode_key(members, conditions, 0) == entry.key


def test_episode_key_of_a_tuning_run_is_reproduced():
    run_path = SAVED_DIRECTORY / "format-2/own/tuned"
    entry = read_episode_entries(run_path)[0]
    seeds = np.random.default_rng([0, 0, TRAINING_STREAM]).integers(2**31, size=1)
    members = load_controller(entry.get_candidate_path(run_path)).members
    assert compute_episode_key(members, EpisodeConditions.from_seeds(seeds), 0) == entry.key


def test_best_recorded_episode_is_the_final_controller():
    run_path = SAVED_DIRECTORY / "format-2/more/confirmed"
    task = create_saved_task(run_path)
    controller = load_controller(run_path)
    assert len(read_recorded_episodes(run_path, task.robot, episode_count=1)) == 1
    episodes = read_recorded_episodes(run_path, task.robot)
    best_episode = find_best_complete_episode(run_path, episodes, task.step_count)
    np.testing.assert_array_equal(best_episode.parameters, controller.members[0])
    assert find_best_complete_episode(run_path, episodes, task.step_count + 1) is None
    assert [entry.number for entry in list_solution_entries(run_path, controller.solution)] == [2]


def test_preview_of_a_robot_run_shows_its_recordings():
    preview = load_preview(SAVED_DIRECTORY / "format-2/own/robot")
    assert preview.is_recorded
    labels = [episode.label for episode in preview.episodes]
    assert labels == ["First: episode 1", "Best: episode 1", "Last: episode 4"]


def test_preview_with_a_scene_is_saved_as_it_was_loaded():
    run_path = copy_saved_directory("format-2/own/scene")
    expected_arrays = load_arrays(run_path / "rehearsal.npz")
    save_preview(load_preview(run_path), run_path)
    arrays = load_arrays(run_path / "rehearsal.npz")
    assert arrays.keys() == expected_arrays.keys()
    for key in arrays.keys() - {"format", "limits", "about"}:
        np.testing.assert_array_equal(arrays[key], expected_arrays[key])
    saved_limit_count = 5  # format 2 has no jerk limit
    np.testing.assert_array_equal(arrays["limits"][:saved_limit_count], expected_arrays["limits"])
    assert load_preview(run_path).scene.objects.keys() == (
        load_preview(SAVED_DIRECTORY / "format-2/own/scene").scene.objects.keys()
    )
