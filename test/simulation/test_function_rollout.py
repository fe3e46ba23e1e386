"""A policy function gives the same episodes whether it is compiled or runs in Python."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import FaultCode
from bpe_ros.simulation.dynamics_model import DynamicsModel
from bpe_ros.simulation.simulator import Simulator
from bpe_ros.tasks import create_task
from test.support.policy_functions import create_function_settings

CODE_TEMPLATE = """\
import math, time

def control(state, kp=1.0):
    {statement}
    state.memory["sum"] = state.memory.get("sum", 0.0) + 0.01 * kp
    return kp * (0.5 - state.position) + math.sin(state.memory["sum"])
"""
CANDIDATES = np.array([0.0, 1.0, 0.5]).reshape(3, 1, 1)  # kp is 1, 2 and 1.5


@pytest.fixture(autouse=True)
def capture_notices(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("bpe_ros"), "propagate", True)
    caplog.set_level(logging.INFO, "bpe_ros")


def evaluate_function(statement="pass", backend_name="fast", **setting_overrides):
    code = CODE_TEMPLATE.format(statement=statement)
    settings = create_function_settings(
        code, policy_parameters={"kp": [0, 4]}, randomise=0.1, **setting_overrides
    )
    task = create_task(settings)
    conditions = task.sample_conditions(np.random.default_rng(0), 3)
    with Simulator(task, DynamicsModel(), backend_name) as simulator:
        return simulator.evaluate_candidates(task.create_policy(), CANDIDATES, conditions)


@pytest.mark.parametrize("interface", ["effort", "velocity", "position"])
def test_compiled_function_equals_python_fallback(interface, caplog):
    compiled_returns = evaluate_function(interface=interface).returns
    assert not caplog.messages
    python_returns = evaluate_function("time.time()", interface=interface).returns
    (notice,) = caplog.messages
    assert "time.time (line 4)" in notice
    assert np.isfinite(compiled_returns).any()
    assert compiled_returns == pytest.approx(python_returns, rel=1e-9)


def test_episodes_that_reach_untraceable_branch_are_repeated_in_python(caplog):
    expected_returns = evaluate_function().returns
    returns = evaluate_function("if kp > 1.8 and state.time > 0.5: time.time()").returns
    assert_array_equal(returns[[0, 2]], expected_returns[[0, 2]])
    assert returns[1] == pytest.approx(expected_returns[1], rel=1e-9)
    assert len(caplog.messages) == 1


def test_incorrect_trace_is_rejected(caplog):
    # A comparison of Python floats is `True` itself, which no symbol can imitate.
    returns = evaluate_function("kp *= 0.5 if (state.time > 0.2) is True else 1").returns
    assert len(caplog.messages) == 1
    expected_returns = evaluate_function("kp *= 0.5 if state.time > 0.2 else 1").returns
    assert returns == pytest.approx(expected_returns, rel=1e-9)


def test_exception_ends_evaluation_and_names_line():
    with pytest.raises(BpeError, match=r"controllers\.py, line 4.*ValueError"):
        evaluate_function("math.sqrt(2 - kp - state.time)")


def test_exception_after_limit_violation_is_only_failed_episode():
    statement = "assert abs(state.velocity).max() < 10; return [0, 0] if kp < 1.8 else [0, 5]"
    result = evaluate_function(statement, max_speed=0.05)
    assert np.isfinite(result.returns).all(axis=1).tolist() == [True, False, True]
    assert result.first_fault.code is FaultCode.SPEED_LIMIT


@pytest.mark.parametrize("backend_name", ["fast", pytest.param("pybullet", marks=pytest.mark.slow)])
def test_non_finite_command_fails_only_its_episodes(backend_name, caplog):
    statement = "if kp > 1.8 and state.time > 0.5: return [0, math.inf]"
    result = evaluate_function(statement, backend_name)
    expected_returns = evaluate_function(backend_name=backend_name).returns
    expected_returns[1] = -np.inf
    assert_array_equal(result.returns, expected_returns)
    assert result.first_fault.code is FaultCode.POLICY_ERROR
    assert "controllers.py, line 3" in result.first_fault.message
    assert not caplog.messages
