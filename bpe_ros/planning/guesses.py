"""Random initial guesses for the trajectory optimizer."""

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.planning.knot_model import KnotModel
from bpe_ros.planning.plan import Plan
from bpe_ros.policies.dmp import compute_smoothstep

SWING_AMPLITUDE_RANGE = (0.3, 2.0)  # in units of a joint's scale
SWING_PERIOD_RANGE = (0.9, 1.5)  # in units of the period at rest; a large swing is slower
FINAL_SWING_PERIODS = 0.7


def sample_initial_plan(model: KnotModel, duration: float, rng: np.random.Generator) -> Plan:
    """Return a growing oscillation that ends with a swing to the goal. It ignores the dynamics."""
    problem = model.problem
    robot = problem.robot
    joint_count = robot.joint_count
    knot_count = max(2, round(duration / model.period))
    time = model.period * np.arange(knot_count + 1)[:, None]
    remaining_time = time[-1] - time
    swing_period = problem.swing_period * rng.uniform(*SWING_PERIOD_RANGE)
    final_duration = min(FINAL_SWING_PERIODS * swing_period, duration)
    progress = compute_smoothstep(np.clip(1 - remaining_time / final_duration, 0, 1))
    displacement = _sample_displacement(model, rng)
    amplitude = rng.uniform(*SWING_AMPLITUDE_RANGE) * problem.state_scale[:joint_count]
    phase = np.where(displacement != 0, np.sign(displacement), rng.normal(0, 0.5, joint_count))
    oscillation = np.sin(2 * np.pi * (remaining_time - 0.3 * final_duration) / swing_period + np.pi)
    envelope = time / time[-1] * (1 - progress)
    position = problem.rest_position + progress * displacement
    position += amplitude * phase * envelope * oscillation
    velocity = np.gradient(position, model.period, axis=0)
    driven = slice(robot.driven_count)
    commands = robot.command_interface.get_rest_command(position[:, driven])
    return Plan(states=np.hstack([position, velocity]), commands=commands, period=model.period)


def _sample_displacement(model: KnotModel, rng: np.random.Generator) -> Array:
    """Return the way to the goal, with a random direction for a continuous joint that swings up."""
    problem = model.problem
    limits = problem.robot.limits
    displacement = limits.compute_displacement(problem.rest_position, problem.goal_position)
    is_half_turn = limits.is_continuous & (abs(displacement) > np.pi / 2)
    is_reversed = is_half_turn & (rng.random(len(displacement)) < 0.5)
    displacement -= is_reversed * 2 * np.pi * np.sign(displacement)
    return np.where(problem.is_free, 0, displacement)
