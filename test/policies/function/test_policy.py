"""The constants of a function policy, its stored form, and calls of the real function."""

import json
import pickle

import numpy as np
import pytest
import yaml

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.policies.function import LEARNED_CONSTANTS_FILE
from bpe_ros.policies.serialization import deserialize_policy, serialize_policy
from bpe_ros.tasks import create_task
from test.support.policy_functions import PD_CODE, create_function_settings

TYPED_CODE = """\
def control(state, kp=5, taps: int = 2, is_on=True, kd=(0.5, 1.0), mode="fast"):
    return [kp * is_on, len(range(taps)) + kd[1]]
"""
TYPED_RANGES = {"kp": [1, 100], "taps": [1, 4], "is_on": [0, 1], "kd": [0, 2]}


def create_policy(policy_code=PD_CODE, **setting_overrides):
    return create_task(create_function_settings(policy_code, **setting_overrides)).create_policy()


def create_signals(episode_count=1):
    return {name: np.zeros((episode_count, 2)) for name in (JOINT_POSITION, JOINT_VELOCITY)}


def test_search_starts_at_defaults_and_keeps_types_and_ranges():
    policy = create_policy(TYPED_CODE, policy_parameters=TYPED_RANGES)
    space = policy.get_search_space(np.random.default_rng(0))
    initial_members = space.mean[np.newaxis]
    defaults = policy.decode_arguments(initial_members)
    assert defaults == {"kp": 5.0, "taps": 2, "is_on": True, "kd": [0.5, 1.0]}
    large_coordinates = np.full((1, policy.parameter_count), 1e6)
    min_arguments = policy.decode_arguments(-large_coordinates)
    assert min_arguments == {"kp": 1.0, "taps": 1, "is_on": False, "kd": [0.0, 0.0]}
    assert list(map(type, min_arguments.values())) == [float, int, bool, list]
    assert policy.decode_arguments(large_coordinates)["kp"] == 100
    center_arguments = policy.decode_arguments(space.bounds.mean(axis=0, keepdims=True))
    assert center_arguments["kp"] == pytest.approx(10)  # the geometric mean of 1 and 100
    result_text = policy.format_result_files(initial_members)[LEARNED_CONSTANTS_FILE]
    assert yaml.safe_load(result_text) == defaults


@pytest.mark.parametrize(
    ("ranges", "expected_text"),
    [
        ({}, "policy_parameters: {kp: "),
        ({"ki": [0, 1]}, "names ki"),
        ({"kp": [10, 100]}, "default 5 of kp"),
        ({"kp": [100, 1]}, "kp as"),
        ({"mode": [0, 1]}, "names mode"),
        ({"is_on": [0, 5]}, "is_on is a boolean"),
        ({"taps": [1.5, 2.5]}, "taps is an integer"),
    ],
)
def test_invalid_range_is_refused_by_name(ranges, expected_text):
    with pytest.raises(BpeError, match=expected_text):
        create_policy(TYPED_CODE, policy_parameters=ranges)


@pytest.mark.parametrize(
    ("code", "expected_text"),
    [
        ("def control(state, kd, kp=1.0): pass", "kd of control has no default"),
        ("def control(): pass", r"control\(state"),
        ("class control: pass", "class"),
        ("def control(state, kp=1.0): pass", "line 1.*None.*shoulder, elbow"),
        ("def control(state, kp=1.0): return kp", r"shape \(\)"),
        ("def control(state, kp=1.0): return [1, [2]]", "shoulder, elbow"),
        ("def control(state, kp=1.0):\n return state['imu']", "line 2.*imu.*joint/position"),
        ("def control(state, kp=1.0):\n state.memory = {}", "line 2.*AttributeError"),
    ],
)
def test_invalid_function_is_refused_when_policy_is_created(code, expected_text):
    with pytest.raises(BpeError, match=expected_text):
        create_policy(code, policy_parameters={"kp": [0, 2]})


def test_memory_is_separate_for_each_episode_and_signals_are_unchanged():
    code = """
        def control(state, step=1.0):
            state.position[:] = 9
            state.memory["sum"] = state.memory.get("sum", 0) + step
            return [state.memory["sum"], state.position[0]]
    """
    policy = create_policy(code, policy_parameters={"step": [0, 5]})
    bound_policy = policy.bind_parameters(np.array([[[0.0]], [[2.0]]]))
    signals = create_signals(episode_count=4)
    for _ in range(2):
        bound_policy.reset()
        bound_policy.compute_commands(0.0, signals)
        commands = bound_policy.compute_commands(0.1, signals)
        assert commands.tolist() == [[2, 0], [2, 0], [6, 0], [6, 0]]
    assert not signals[JOINT_POSITION].any()


def test_stored_policy_runs_only_with_local_function_of_same_constants():
    policy = create_policy()
    text = serialize_policy(policy)
    assert "controllers" not in text
    parameters = np.zeros((1, 1, 2))
    for stored_policy in (deserialize_policy(text), pickle.loads(pickle.dumps(policy))):
        assert stored_policy == policy
        with pytest.raises(BpeError, match="kp, kd"):
            stored_policy.bind_parameters(parameters)
        bound_policy = stored_policy.with_inputs_from(policy).bind_parameters(parameters)
        assert bound_policy.compute_commands(0.0, create_signals()).tolist() == [[1.0, 1.6]]
    other_policy = deserialize_policy(json.dumps(json.loads(text) | {"function": "other"}))
    assert other_policy.with_inputs_from(policy).code is None
    with pytest.raises(BpeError):
        deserialize_policy(json.dumps(json.loads(text) | {"constants": [["kp", None, "str"]]}))


def test_adopted_solution_keeps_values_by_name():
    source_policy = create_policy(policy_parameters={"kd": [0, 4]})
    solution = Solution(source_policy, np.array([[1.25]]))  # an offset from the default kd of 0.5
    adopted = create_policy().adopt_solution(solution)
    assert adopted.policy.decode_arguments(adopted.members) == {"kp": 2.0, "kd": 1.75}
    with pytest.raises(BpeError, match=r"1\.75 of kd"):
        create_policy(policy_parameters={"kd": [0, 1]}).adopt_solution(solution)
