"""Plans a collision-free homing path: a straight line, or else a previous path in reverse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode, FaultError
from bpe_ros.robot.spec import RobotSpec


@dataclass(frozen=True)
class HomingPathConfig:
    """Parameters of `plan_homing_path`.

    Attributes:
        margins_m: the obstacle clearances to try, largest first. If none is feasible, the path need
            only pass the safety monitor's check, which lets a link that is too close move away.
        max_waypoint_count: the approximate number of points to which a previous path is subsampled.
    """

    margins_m: tuple[float, ...] = (0.04, 0.015, 0.004)
    max_waypoint_count: int = 60


DEFAULT_HOMING_PATH_CONFIG = HomingPathConfig()


def plan_homing_path(
    robot: RobotSpec,
    start: Array,
    previous_paths: Sequence[Array],
    send_heartbeat: Callable[[], None],
    config: HomingPathConfig = DEFAULT_HOMING_PATH_CONFIG,
) -> list[Array]:
    """Return (driven,) waypoints to join by straight lines, of which home is the last.

    Args:
        start: (driven,) the current position.
        previous_paths: (samples, driven) paths that lead away from home.
        send_heartbeat: called before each collision check.

    Raises:
        FaultError: if every path has a collision.
    """
    home = robot.home[: robot.driven_count]
    start = home - robot.driven_limits.compute_displacement(start=start, end=home)

    def is_segment_clear(margin: float | None, segment_start: Array, segment_end: Array) -> bool:
        send_heartbeat()
        if margin is None:
            return check_segment(robot, segment_start, segment_end) is None
        segment = robot.append_passive_positions(np.array([segment_start, segment_end]))
        return robot.scene.has_clearance(segment, margin)

    direct_path = home[None]  # (1, driven)
    for margin in (*config.margins_m, None):
        for path in (direct_path, *previous_paths):
            stride = 1 + len(path) // config.max_waypoint_count
            points = np.vstack([home, path[::stride], path[-1]])
            waypoints = _shortcut_path(start, points, partial(is_segment_clear, margin))
            if waypoints is not None:
                return waypoints
    collision = check_segment(robot, start, home)
    message = f"the reset failed: on the path home {collision}; move the robot clear of it"
    raise FaultError(Fault(FaultCode.RESET_FAILED, message))


def check_segment(robot: RobotSpec, start: Array, end: Array) -> Fault | None:
    """Return a collision or a lack of clearance on the line between two (driven,) positions.

    A pair that is already too close at `start` need only come no closer.
    """
    segment = robot.append_passive_positions(np.array([start, end]))
    return robot.scene.check_planned_path(segment, start=segment[0])


def _shortcut_path(
    start: Array, points: Array, is_clear: Callable[[Array, Array], bool]
) -> list[Array] | None:
    """Return waypoints to `points[0]`, each the earliest reachable one, or None if blocked."""
    waypoints = []
    position = start
    remaining_count = len(points)
    while remaining_count:
        for index in range(remaining_count):
            if is_clear(position, points[index]):
                break
        else:
            return None
        position = points[index]
        waypoints.append(position)
        remaining_count = index
    return waypoints
