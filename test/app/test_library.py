"""`bpe library`, and the use of its result."""

import shlex
import signal
from pathlib import Path

import numpy as np
import pytest

import bpe_ros
from bpe_ros import BpeError
from bpe_ros.app.library import build_library
from bpe_ros.settings.loading import load_settings
from bpe_ros.storage.library import load_library_file
from test.support.commands import run_bpe
from test.support.robots import COLLISION_URDF, REWARD_CODE, write_task_files

pytestmark = pytest.mark.slow

ARM_ARGUMENTS = ["task:=arm", "backend:=fast", "joints:=2"]


def build_test_library(settings_file, **setting_overrides):
    return build_library(load_settings(settings_file, {"run_dir": "library"} | setting_overrides))


def test_interrupted_library_resumes_exactly_with_more_tasks(start_bpe):
    run_bpe("library", *ARM_ARGUMENTS, "tasks:=5", "run_dir:=reference")
    assert Path("reference/variance.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(BpeError, match="not empty"):
        run_bpe("library", *ARM_ARGUMENTS, "run_dir:=reference")

    process = start_bpe("library", *ARM_ARGUMENTS, "tasks:=4", "run_dir:=a b")
    process.wait_until(Path("a b/library.npz").exists)
    process.send_signal(signal.SIGINT)
    assert "resume:=true run_dir:='a b'" in process.wait_for_exit(128 + signal.SIGINT)
    assert len(load_library_file(Path("a b"))) < 4
    output = run_bpe("library", "resume:=true", "run_dir:=a b", "tasks:=5")
    expected_solutions = load_library_file(Path("reference")).solutions
    assert np.array_equal(load_library_file(Path("a b")).solutions, expected_solutions)

    _, *suggested_arguments = shlex.split(output.splitlines()[-1])
    run_bpe(*suggested_arguments, "--no-ros")


def test_invalid_family_is_rejected_before_anything_is_written():
    with pytest.raises(BpeError, match="4,000 episodes"):
        run_bpe("library", "task:=arm", "backend:=fast", "episodes:=100")
    assert not any(Path().iterdir())


def test_finished_runs_are_collected():
    for index, via_point in enumerate(([0.4, 0.5], [0.6, 0.5])):
        bpe_ros.learn(
            task="arm",
            joints=2,
            backend="fast",
            episodes=20,
            via_point=via_point,
            run_dir=f"{index}",
        )
    run_bpe("library", "runs:=['0', '1']", "run_dir:=library")
    assert load_library_file(Path("library")).contexts.tolist() == [[0.4, 0.5], [0.6, 0.5]]


def test_failed_tasks_are_counted(capsys):
    criterion_code = "def is_k_below_threshold(episode):\n    return episode.params['k'] < 0.6\n"
    code = f"{REWARD_CODE}\n{criterion_code}"
    settings_file = write_task_files(
        code=code,
        success="rewards:is_k_below_threshold",
        params={"k": 0},
        backend="fast",
        duration=1,
    )
    build_test_library(settings_file, vary={"params.k": [0, 1]}, tasks=4, episodes=240)
    library = load_library_file(Path("library"))
    is_successful = library.contexts[:, 0] < 0.6
    assert np.array_equal(np.isfinite(library.returns), is_successful)
    assert f"{np.count_nonzero(~is_successful)} of 4 tasks failed" in capsys.readouterr().out
    with pytest.raises(BpeError, match="all 2 tasks"):
        build_test_library(
            settings_file, vary={"params.k": [1, 2]}, tasks=2, episodes=120, run_dir="failed"
        )


def test_library_over_params_gives_the_initial_motion_for_a_new_value(capsys):
    code = """\
def reward(episode):
    return -((episode.position[25] - episode.params["via"]) ** 2).sum()
"""
    settings_file = write_task_files(
        code=code, policy="dmp", duration=1, params={"via": [0.3, 0.4]}, backend="fast"
    )
    ranges = "{params.via: [[0.1, 0.3], [0.4, 0.6]]}"
    build_test_library(settings_file, vary=ranges, tasks=8, episodes=1500)
    assert "bpe deploy library params.via:='[0.25, 0.45]'" in capsys.readouterr().out
    target = {"params.via": [0.15, 0.55]}
    result = bpe_ros.learn(settings_file, library="library", episodes=8, **target)
    initial_controller = bpe_ros.load_controller(result.run_dir / "initial.npz")
    # A trajectory begins with the initial state, so its row 26 is step 25 of the episode.
    assert initial_controller.trajectory()[26] == pytest.approx([0.15, 0.55], abs=0.01)


def test_library_rejects_a_target_whose_motion_collides():
    code = """\
def reward(episode):
    return -((episode.position[-1] - [0, episode.params["angle"]]) ** 2).sum()
"""
    settings_file = write_task_files(
        COLLISION_URDF, code, goal="free", params={"angle": 0.5}, duration=1, backend="fast"
    )
    build_test_library(settings_file, vary={"params.angle": [0.2, 1]}, tasks=4, episodes=400)
    assert bpe_ros.load_library("library")(angle=0.9).trajectory()[-1, 1] > 0.8

    wall = "objects: {wall: {box: [2, 0.1, 1], at: [0, 0.3, 0]}}"
    settings_path = Path("library/config.yaml")
    settings_path.write_text(settings_path.read_text().replace("objects: {}", wall))
    library = bpe_ros.load_library("library")
    assert library(angle=0.3).trajectory()[-1, 1] == pytest.approx(0.3, abs=0.05)
    with pytest.raises(BpeError, match="fore collides with wall"):
        library(angle=0.9)
