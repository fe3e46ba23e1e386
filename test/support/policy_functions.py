"""Loads policy functions from source text, and compares them with their traces."""

import textwrap
from pathlib import Path

import numpy as np

from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.core.user_code import CodeReference
from bpe_ros.policies.function.accelerator import FunctionAccelerator
from bpe_ros.policies.function.bound_function import BoundFunction
from bpe_ros.policies.function.constants import select_constants
from bpe_ros.policies.function.user_function import UserFunction
from test.support.robots import create_task_settings

JOINT_NAMES = ("shoulder", "elbow")
PD_CODE = """\
import numpy as np

GOAL = np.array([0.5, 0.8])


def control(state, kp=2.0, kd=0.5):
    state.memory["count"] = state.memory.get("count", 0) + 1
    return kp * (GOAL - state.position) - kd * state.velocity
"""
PD_RANGES = {"kp": [0.5, 50], "kd": [0, 4]}


def write_policy_file(code):
    path = Path("controllers.py").absolute()
    path.write_text(textwrap.dedent(code))
    return path


def create_function_settings(policy_code=PD_CODE, **setting_overrides):
    """Return the settings of the two-link task, whose policy is `control` in `policy_code`."""
    write_policy_file(policy_code)
    defaults = {
        "policy": "controllers:control",
        "policy_parameters": PD_RANGES,
        "backend": "fast",
        "duration": 1,
    }
    return create_task_settings(**defaults | setting_overrides)


def load_accelerator(code, ranges):
    """Return a `FunctionAccelerator` of the function `control` in `code`, for two joints."""
    reference = CodeReference(str(write_policy_file(code)), "control")
    function = UserFunction(reference, len(JOINT_NAMES), JOINT_NAMES)
    return FunctionAccelerator(function, select_constants("control", function.parameters, ranges))


def run_program_and_function(accelerator, rng, episode_count=9, step_count=8):
    """Return the (steps, episodes, joints) commands of the compiled program and of the function.

    The states and constants are random. The function's commands are NaN from the first step at
    which it raises an exception or returns a value that is not finite.
    """
    from bpe_ros.kernels.policy_runner import PolicyRunner

    constants = accelerator.constants
    constant_values = [
        [constant.decode_coordinate(rng.normal()) for constant in constants]
        for _ in range(episode_count)
    ]
    joint_count = len(JOINT_NAMES)
    positions, velocities = rng.normal(size=(2, step_count, episode_count, joint_count))
    positions[0, 0] = 0  # robots start at rest, where divisions and signs have special cases
    velocities[0, 0] = 0
    times = 0.25 * np.arange(step_count)
    program = accelerator.compile_candidates(constant_values)
    assert program is not None, accelerator.trace.limitations
    runner = PolicyRunner(program, episode_count, joint_count, joint_count)
    states = list(zip(times, positions, velocities, strict=True))
    program_commands = np.array([runner.compute_commands(*state) for state in states])
    function_commands = np.full_like(program_commands, np.nan)
    for episode in range(episode_count):
        function = BoundFunction(accelerator.function, constants, [constant_values[episode]])
        for step, (time, position, velocity) in enumerate(states):
            signals = {JOINT_POSITION: position[[episode]], JOINT_VELOCITY: velocity[[episode]]}
            try:
                with np.errstate(all="ignore"):
                    command = function.compute_commands(time, signals)[0]
            except BpeError:
                break
            if not np.isfinite(command).all():
                break
            function_commands[step, episode] = command
    return program_commands, function_commands
