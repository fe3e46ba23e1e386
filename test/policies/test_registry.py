"""Registration of a new policy class, and selection of a task's default kind of policy."""

from dataclasses import dataclass

import numpy as np
import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import SearchSpace
from bpe_ros.core.trajectory import JOINT_POSITION
from bpe_ros.policies import FUNCTION_KIND, POLICY_KINDS, get_policy_class
from bpe_ros.policies.base import BoundFeedback, FeedbackPolicy
from bpe_ros.policies.context import PolicyProfile
from bpe_ros.policies.serialization import deserialize_policy, serialize_policy
from bpe_ros.tasks import create_task
from test.support.robots import create_task_settings


class BoundIntegrator(BoundFeedback):
    def __init__(self, goal, gains):
        self._goal = goal
        self._gains = gains
        self.reset()

    def reset(self):
        self._error_sum = 0.0

    def compute_commands(self, time, signals):
        self._error_sum += self._goal - signals[JOINT_POSITION]
        episode_count = len(self._error_sum) // len(self._gains)
        return np.repeat(self._gains, episode_count, axis=0) * self._error_sum


@dataclass(frozen=True)
class IntegralPolicy(FeedbackPolicy):
    """Commands a velocity that is proportional to the summed position error."""

    stored_kind = "Integral"
    stored_keys = {"goal": "goal"}
    kind = "integral"
    parameter_count = 1

    goal: tuple[float, ...]

    @classmethod
    def get_profile(cls, settings):
        return PolicyProfile("velocity", default_budget=77, unused_settings=frozenset({"hidden"}))

    @classmethod
    def create(cls, context):
        return cls(tuple(context.goal.position.tolist()))

    def get_search_space(self, rng):
        return SearchSpace(mean=np.zeros(1), sigma=np.full(1, 0.5))

    def bind_parameters(self, parameters):
        return BoundIntegrator(np.array(self.goal), parameters.mean(axis=1))


def test_registered_policy_is_created_stored_and_run(monkeypatch):
    monkeypatch.setitem(POLICY_KINDS._entries, "integral", IntegralPolicy)
    task = create_task(create_task_settings(policy="integral"))
    assert task.default_budget == 77
    assert task.robot.command_interface.name == "velocity"
    with pytest.raises(BpeError, match="hidden"):
        create_task(create_task_settings(policy="integral", hidden=3))

    policy = deserialize_policy(serialize_policy(task.create_policy()))
    assert policy == IntegralPolicy((0.5, 0.8))
    assert policy.get_traits() == {"policy": "Integral", "goal": (0.5, 0.8)}
    assert policy.project_onto_basis(policy.compute_basis()) == 1

    controllers = policy.bind_parameters(np.array([[[1.0]], [[2.0]]]))
    signals = {JOINT_POSITION: np.zeros((2, 2))}
    assert controllers.compiled_policy is None
    controllers.compute_commands(0.0, signals)
    assert controllers.compute_commands(0.02, signals).tolist() == [[1.0, 1.6], [2.0, 3.2]]
    controllers.reset()
    assert controllers.compute_commands(0.0, signals).tolist() == [[0.5, 0.8], [1.0, 1.6]]


def test_code_reference_resolves_to_function_kind(monkeypatch):
    monkeypatch.setitem(POLICY_KINDS._entries, FUNCTION_KIND, IntegralPolicy)
    assert get_policy_class("/directory/controller.py:compute") is IntegralPolicy


def test_unknown_kind_lists_choices():
    with pytest.raises(BpeError, match=r"mlp, linear, pd, dmp, swing_up, rhythm.* not pid"):
        get_policy_class("pid")


@pytest.mark.parametrize(
    ("setting_overrides", "kind", "interface_name"),
    [
        ({}, "pd", "effort"),
        ({"goal": {"elbow": 1}}, "pd", "effort"),
        ({"goal": None}, "mlp", "effort"),
        ({"interface": "velocity"}, "mlp", "velocity"),
        ({"passive": ["elbow"]}, "mlp", "effort"),
        ({"goal": {"elbow": 1, "shoulder": "free"}}, "mlp", "effort"),
        ({"goal": "free"}, "dmp", "trajectory"),
        ({"duration": [1, 2]}, "dmp", "trajectory"),
        ({"goal": None, "floating": True}, "rhythm", "position"),
    ],
    ids=str,
)
def test_default_kind_depends_on_task_settings(setting_overrides, kind, interface_name):
    task = create_task(create_task_settings(**setting_overrides))
    assert task.policy_class is get_policy_class(kind)
    assert task.robot.command_interface.name == interface_name
