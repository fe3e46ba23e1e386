"""Each kind of command brings the robot to rest smoothly."""

import numpy as np
import pytest

from bpe_ros.core.faults import FaultCode, FaultError
from bpe_ros.core.safety import STOP_SERVICE_FAULT
from test.support.virtual_robot import create_virtual_robot

MAX_DEFAULT_ACCELERATION_RAD_S2 = 7.5  # the bound for a robot without an acceleration limit


def compute_peak_acceleration(position):
    """Return the peak second difference over 0.1 s, of positions that are 0.01 s apart."""
    return abs(np.diff(position[::10], 2, axis=0)).max() / 0.1**2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("interface_name", "bias", "stop_time"),
    [("velocity", 0.5, 0.6), ("position", 2, 0.6), ("trajectory", 0, 1.3)],
)
@pytest.mark.parametrize("max_acceleration", [None, 3.0])
@pytest.mark.parametrize("loses_state", [False, True])
def test_stop_is_smooth_and_rest_is_not_reported_early(
    interface_name, bias, stop_time, max_acceleration, loses_state
):
    robot = create_virtual_robot(
        interface_name, goal=[2.5, 0], duration=2.5, max_acceleration=max_acceleration
    )
    solution = robot.create_solution()
    solution.members[0, -2] += bias  # the constant term of the shoulder's command
    statuses = []

    def stop_robot():
        if loses_state:
            robot.is_publishing = False
        else:
            robot.monitor.stop(STOP_SERVICE_FAULT)
        statuses.append(robot.monitor.get_status())

    with pytest.raises(FaultError):
        robot.run_episode(solution, lambda: robot.schedule_event(stop_time, stop_robot))
    robot.run_for(2)
    history = robot.get_history(since=robot.episode_start_times[0] + stop_time)
    assert history.velocity[0, 0] > 1.4  # the shoulder is moving fast when it is stopped
    assert abs(history.velocity[-1]).max() < 1e-3
    peak_acceleration = compute_peak_acceleration(history.position)
    assert peak_acceleration < (max_acceleration or MAX_DEFAULT_ACCELERATION_RAD_S2)
    if not loses_state:
        assert statuses[0].stop_fault == STOP_SERVICE_FAULT
        assert statuses[0].rest_fault.code is FaultCode.ROBOT_MOVING
        assert "shoulder" in statuses[0].format_stop()
        assert robot.status.rest_fault is None
        assert robot.status.format_stop() == f"stopped: {STOP_SERVICE_FAULT}"


def test_position_commands_that_cease_are_replaced_by_braking():
    robot = create_virtual_robot("position", goal=[2.5, 0])
    for step_index in range(40):
        robot.request_command([0.04 * step_index, 0])
        robot.run_for(0.02)
    last_request_time = robot.time
    robot.run_for(1)
    assert robot.stop_fault.code is FaultCode.HEARTBEAT_TIMEOUT
    history = robot.get_history(since=last_request_time - 0.2)
    assert compute_peak_acceleration(history.position) < MAX_DEFAULT_ACCELERATION_RAD_S2
