"""The choice of a backend, and the registration of a new one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bpe_ros.core.errors import BpeError
from bpe_ros.kernels.model import StepSamples
from bpe_ros.settings import Settings
from bpe_ros.signals.base import SimulatedState
from bpe_ros.simulation.backends import PHYSICS_BACKENDS
from bpe_ros.simulation.backends.base import PhysicsBackend
from bpe_ros.simulation.factory import select_backend
from bpe_ros.tasks import create_task
from test.simulation.helpers import (
    create_custom_task,
    create_evaluator,
    create_scene_task,
    get_search_space,
    run_nominal_episode,
)
from test.support.scenes import BALL


class KinematicBackend(PhysicsBackend):
    """Integrates velocity commands."""

    def __init__(self, robot):
        self._period = robot.control_period

    def reset(self, conditions):
        self._state = SimulatedState(conditions.position, conditions.velocity)

    def get_state(self):
        return self._state

    def step(self, commands):
        velocity = commands[..., 0]
        position = self._state.position[..., None] + self._period * velocity.cumsum(axis=-1)
        self._state = SimulatedState(position[..., -1], velocity[..., -1])
        return StepSamples(position, velocity, command=velocity, effort=np.zeros_like(velocity))


@pytest.fixture
def kinematic_backend(monkeypatch):
    monkeypatch.setattr(PHYSICS_BACKENDS, "_entries", {})  # restored after the test
    PHYSICS_BACKENDS.register("kinematic", KinematicBackend)


def test_registered_backend_runs_task(kinematic_backend):
    task = create_custom_task(policy="linear", interface="velocity", duration=0.5)
    backend_name = select_backend(task, Settings(backend="kinematic"))
    trajectory = run_nominal_episode(task, get_search_space(task).mean + 0.1, backend_name)
    assert trajectory.command.any()
    control_period = 0.02
    assert_allclose(trajectory.position[1:], control_period * trajectory.command.cumsum(axis=0))


@pytest.mark.parametrize("backend_name", ["fast", "kinematic", "unknown"])
def test_backend_without_contact_is_rejected_for_scene_with_contact(
    kinematic_backend, backend_name
):
    task = create_scene_task({"ball": BALL | {"at": [-1, 0, 0]}})
    with pytest.raises(BpeError, match=f"backend {backend_name} .* pybullet or robot$"):
        select_backend(task, Settings(backend=backend_name))


def test_default_backend_falls_back_to_first_backend_of_task():
    settings = Settings(task="Pendulum-v1")
    task = create_task(settings)
    assert select_backend(task, settings) == "gymnasium"
    with pytest.raises(BpeError, match="use gymnasium"):
        select_backend(task, settings.replace(backend="fast"))


def test_robot_backend_has_no_local_evaluator():
    with pytest.raises(BpeError, match="--no-ros"):
        create_evaluator(create_task(Settings()), "robot")
