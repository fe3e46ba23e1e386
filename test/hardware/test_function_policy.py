"""A failing policy function stops the robot, and the fault names the file and line."""

import pytest

from bpe_ros.core.faults import FaultCode
from bpe_ros.hardware.errors import PolicyFaultError
from test.support.policy_functions import create_function_settings
from test.support.virtual_robot import VirtualRobot

CODE_TEMPLATE = """\
def control(state, kp=1.0):
    if state.time > 0.2:
        {statement}
    return kp * (0.5 - state.position)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "line_number"), [("raise ValueError", 3), ("return [0, float('nan')]", 1)]
)
def test_failing_function_stops_robot_and_names_line(statement, line_number):
    code = CODE_TEMPLATE.format(statement=statement)
    robot = VirtualRobot(create_function_settings(code, policy_parameters={"kp": [0, 4]}))
    with pytest.raises(PolicyFaultError, match=rf"controllers\.py, line {line_number}") as error:
        robot.run_episode()
    assert error.value.fault.code is FaultCode.POLICY_ERROR
    assert abs(robot.get_history().velocity[-1]).max() < 0.1
