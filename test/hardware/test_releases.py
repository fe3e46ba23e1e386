"""A held object is released on time, and stays held if its episode ends first."""

import numpy as np
import pytest

from bpe_ros.core.faults import FaultError
from bpe_ros.core.safety import STOP_SERVICE_FAULT
from bpe_ros.hardware.executor import EpisodeCallbacks
from test.support.robots import COLLISION_URDF
from test.support.virtual_robot import VirtualRobot

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("policy", ["dmp", "pd"])]

RELEASE_TIME_S = 1.0
BALL = {"sphere": 0.03, "mass": 0.05, "link": "hand", "at": [0.1, 0, 0], "release": RELEASE_TIME_S}
REWARD_CODE = "def reward(episode):\n    return episode.point('ball')[-1, 2]"
TASK = {"urdf": COLLISION_URDF, "code": REWARD_CODE, "objects": {"ball": BALL}, "duration": 1.5}
GRAVITY_M_S2 = 9.81


def get_ball_height(robot):
    return robot.simulation.get_true_state().poses[0, 2]


def test_ball_is_released_on_time(policy):
    robot = VirtualRobot(policy=policy, **TASK)
    release_times = []

    def infer_release_time():
        fall_time = np.sqrt(-2 * get_ball_height(robot) / GRAVITY_M_S2)
        release_times.append(robot.simulation.time - fall_time)

    robot.client.wait_for_permission()
    callbacks = EpisodeCallbacks(on_end=infer_release_time)
    outcome = robot.executor.run_episode(robot.create_solution(), callbacks)
    assert release_times == [pytest.approx(outcome.start_time + RELEASE_TIME_S, abs=0.01)]


@pytest.mark.parametrize(("time_to_release", "can_cancel"), [(0.15, False), (0.03, True)])
def test_stop_keeps_ball_held(policy, time_to_release, can_cancel):
    robot = VirtualRobot(policy=policy, **TASK)
    if not can_cancel:
        robot.cancel_release = lambda name: None

    def schedule_stop():
        # A trajectory starts later than it is sent, and lags its path by half a period.
        start_time = robot.episode_start_times[0]
        if robot.status.trajectory_start_time:
            start_time = robot.status.trajectory_start_time + robot.task.robot.control_period / 2
        delay = start_time + RELEASE_TIME_S - time_to_release - robot.time
        robot.schedule_event(delay, lambda: robot.monitor.stop(STOP_SERVICE_FAULT))

    with pytest.raises(FaultError) as error:
        robot.run_episode(on_start=lambda: robot.schedule_event(0.5, schedule_stop))
    assert error.value.fault == STOP_SERVICE_FAULT
    robot.run_for(1)
    assert get_ball_height(robot) == pytest.approx(0, abs=0.01)
