"""A small test motion, which shows whether a robot follows its commands."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode, FaultError
from bpe_ros.hardware.homing_path import check_segment
from bpe_ros.robot.spec import RobotSpec


@dataclass(frozen=True)
class ResponseProbeConfig:
    """The size and the timeout of a test motion.

    Attributes:
        goal_distance_factor: each joint's commanded distance, as a multiple of `home_tolerance`.
        required_distance_factor: the distance that one joint must move, in the same unit.
        timeout_s: the time allowed for a response, in addition to the travel time.
        travel_time_factor: the allowed travel time, relative to travel at the homing speed.
        random_direction_count: the number of random directions to try if the first two collide.
    """

    goal_distance_factor: float = 3.0
    required_distance_factor: float = 1.2
    timeout_s: float = 3.0
    travel_time_factor: float = 2.0
    random_direction_count: int = 14


DEFAULT_PROBE_CONFIG = ResponseProbeConfig()


@dataclass(frozen=True, eq=False)
class ResponseProbe:
    """A test motion. Arrays are (driven,).

    Attributes:
        min_displacement: the distance from `start` that a joint must exceed in `timeout` seconds.
    """

    start: Array
    goal: Array
    min_displacement: Array
    timeout: float

    def has_responded(self, position: Array) -> bool:
        return bool((abs(position - self.start) > self.min_displacement).any())


def plan_response_probe(
    robot: RobotSpec,
    start: Array,
    tolerance: float,
    max_speed: Array,
    config: ResponseProbeConfig = DEFAULT_PROBE_CONFIG,
) -> ResponseProbe:
    """Plan a test motion, away from the nearer end of each joint's range unless that collides.

    Args:
        start: (driven,) the current position.
        max_speed: (driven,) the homing speed.
        tolerance: the setting `home_tolerance`, in rad.

    Raises:
        FaultError: if every direction has a collision.
    """
    limits = robot.driven_limits
    distance = config.goal_distance_factor * (tolerance * limits.unit_scale)
    inward = np.where(start - limits.lower > limits.upper - start, -1, 1)
    rng = np.random.default_rng(0)
    random_directions = rng.choice([-1, 1], (config.random_direction_count, len(start)))
    for direction in (inward, -inward, *random_directions):
        goal = np.clip(start + distance * direction, limits.lower, limits.upper)
        collision = check_segment(robot, start, goal)
        if collision is None:
            required_fraction = config.required_distance_factor / config.goal_distance_factor
            return ResponseProbe(
                start=start,
                goal=goal,
                min_displacement=required_fraction * abs(goal - start),
                timeout=config.timeout_s + config.travel_time_factor * (distance / max_speed).max(),
            )
    message = f"the robot has no clearance to move: {collision}; move it clear"
    raise FaultError(Fault(FaultCode.COLLISION, message))
