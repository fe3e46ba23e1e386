"""Creates a simulated quadruped, and deploys solutions in virtual time."""

import pytest

from bpe_ros.core.faults import FaultError
from bpe_ros.hardware.errors import PolicyFaultError
from bpe_ros.settings.loading import load_settings
from test.support.robots import EXAMPLES_DIRECTORY
from test.support.virtual_robot import VirtualRobot

WALK_TASK_PATH = EXAMPLES_DIRECTORY / "walk/walk.yaml"


def create_quadruped(**setting_overrides):
    return VirtualRobot(load_settings(WALK_TASK_PATH).replace(backend="robot", **setting_overrides))


def deploy_until_fault(robot, solution):
    robot.client.wait_for_permission()
    with pytest.raises((FaultError, PolicyFaultError)) as error:
        robot.executor.deploy_solution(lambda: solution)
    robot.run_for(1)
    assert not robot.status.is_armed
    assert not robot.status.is_busy
    return error.value.fault
