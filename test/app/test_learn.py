"""`bpe_ros.learn`: its arguments, and starting from an earlier result."""

from pathlib import Path

import numpy as np
import pytest

import bpe_ros
from bpe_ros import BpeError
from bpe_ros.settings import Settings
from bpe_ros.training.evaluation import evaluate_run
from bpe_ros.training.session import open_local_session
from test.support.commands import run_bpe
from test.support.robots import TWO_LINK_URDF, write_task_files

pytestmark = pytest.mark.slow

MIN_TRAINED_PENDULUM_RETURN = -175
MAX_RETURN_LOSS = 3
MIN_TRANSFERRED_GAINS_RETURN = -65


def test_settings_file_must_be_a_path():
    with pytest.raises(BpeError, match="int"):
        bpe_ros.learn(5)


@pytest.mark.parametrize(("name", "value"), [("sim_mass", 2), ("armed", True), ("tasks", 5)])
def test_learn_rejects_a_setting_without_effect(name, value):
    with pytest.raises(BpeError, match=f"{name} would have no effect"):
        bpe_ros.learn(**{name: value})


@pytest.mark.parametrize(("name", "value"), [("mass", 1.4), ("sigma", 2)])
def test_evaluate_rejects_a_setting_without_effect(motion_run, name, value):
    with pytest.raises(BpeError, match=f"{name} would have no effect"):
        evaluate_run(motion_run, None, {name: value})


def test_payload_affects_the_compiled_backend():
    setting_values = {"task": "arm", "joints": 2, "episodes": 12, "backend": "fast"}
    loaded_result = bpe_ros.learn(payload=5, **setting_values)
    assert loaded_result.controller_return != bpe_ros.learn(**setting_values).controller_return


def test_small_budget_does_not_degrade_a_good_controller():
    trained_run = bpe_ros.learn(backend="fast", episodes=8000).run_dir
    trained_return = evaluate_run(trained_run).mean_return
    assert trained_return > MIN_TRAINED_PENDULUM_RETURN
    for seed in range(8):
        settings = Settings(backend="fast", init_from=trained_run, episodes=30, seed=seed)
        with open_local_session(settings) as (session, evaluator):
            session.learn(evaluator)
        final_return = evaluate_run(session.run.path, None, {"seed": 0}).mean_return
        assert final_return > trained_return - MAX_RETURN_LOSS


def test_gains_transfer_to_other_masses_and_limits():
    settings_file = write_task_files(duration=1, backend="fast", episodes=40)
    source_result = bpe_ros.learn(settings_file)
    library_arguments = ["params:={k: 0}", "vary:={params.k: [0, 1]}", "tasks:=2", "episodes:=120"]
    run_bpe("library", settings_file, *library_arguments, "run_dir:=library")

    heavier_urdf = TWO_LINK_URDF.replace('mass value="1"', 'mass value="1.5"')
    write_task_files(heavier_urdf, max_effort=4, duration=1, backend="fast", episodes=40)
    result = bpe_ros.learn(settings_file, init_from=source_result.run_dir)
    initial_controller = bpe_ros.load_controller(result.run_dir / "initial.npz")
    assert initial_controller.policy.kp != source_result.controller.policy.kp
    expected_gains = source_result.controller.policy.gains(source_result.controller.members)
    np.testing.assert_allclose(
        initial_controller.policy.gains(initial_controller.members), expected_gains
    )
    library_result = bpe_ros.learn(settings_file, library=Path("library"))
    assert library_result.controller_return > MIN_TRANSFERRED_GAINS_RETURN
