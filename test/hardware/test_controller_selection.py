"""The selection of the ros2_control controller that receives the commands."""

from dataclasses import replace

import pytest

from bpe_ros.core.faults import FaultCode
from bpe_ros.hardware.controller_selection import CommandSubscriber, select_controller
from bpe_ros.hardware.messages import NO_ROUTE, ControllerRoute
from bpe_ros.hardware.wiring import create_wiring
from bpe_ros.settings import Settings
from bpe_ros.tasks import load_task_robot

JOINT_NAMES = ("shoulder", "elbow")
WIRING = create_wiring(load_task_robot(Settings(task="arm")), (), Settings())
ACTIVE_CONTROLLER = CommandSubscriber(
    "/scaled/joint_trajectory", "/scaled", ("elbow", "shoulder"), lifecycle_state="active"
)
ACTIVE_ROUTE = ControllerRoute(ACTIVE_CONTROLLER.topic, ("elbow", "shoulder"), is_active=True)
EXTRA_JOINT_CONTROLLER = replace(ACTIVE_CONTROLLER, joint_names=("elbow", "finger", "shoulder"))
INACTIVE_CONTROLLER = replace(
    ACTIVE_CONTROLLER, topic=WIRING.command_topic, node_name="/idle", lifecycle_state="inactive"
)
PLAIN_SUBSCRIBER = CommandSubscriber(WIRING.command_topic, "/logger")


@pytest.mark.parametrize(
    ("subscribers", "expected_route"),
    [
        ([INACTIVE_CONTROLLER, ACTIVE_CONTROLLER, PLAIN_SUBSCRIBER], ACTIVE_ROUTE),
        ([PLAIN_SUBSCRIBER], ControllerRoute(WIRING.command_topic, JOINT_NAMES)),
        ([replace(EXTRA_JOINT_CONTROLLER, allows_partial_goals=True)], ACTIVE_ROUTE),
    ],
)
def test_only_active_controller_is_selected(subscribers, expected_route):
    selection = select_controller(subscribers, WIRING, JOINT_NAMES, {"/"})
    assert selection.route == expected_route
    assert selection.fault is None


@pytest.mark.parametrize(
    ("subscribers", "expected_code", "expected_fragment"),
    [
        ([INACTIVE_CONTROLLER, PLAIN_SUBSCRIBER], FaultCode.CONTROLLER_INACTIVE, "/idle"),
        (
            [replace(INACTIVE_CONTROLLER, lifecycle_state="active"), ACTIVE_CONTROLLER],
            FaultCode.CONTROLLER_AMBIGUOUS,
            ACTIVE_CONTROLLER.topic,
        ),
        (
            [replace(ACTIVE_CONTROLLER, node_name="/other/scaled")],
            FaultCode.CONTROLLER_MISSING,
            f"command_topic:={ACTIVE_CONTROLLER.topic}",
        ),
        ([EXTRA_JOINT_CONTROLLER], FaultCode.CONTROLLER_MISMATCH, "finger"),
        (
            [replace(ACTIVE_CONTROLLER, joint_names=("shoulder",))],
            FaultCode.CONTROLLER_MISMATCH,
            "joints:=[shoulder]",
        ),
        (
            [replace(ACTIVE_CONTROLLER, interface_name="effort")],
            FaultCode.CONTROLLER_MISMATCH,
            "effort",
        ),
        (
            [replace(ACTIVE_CONTROLLER, joint_names=("finger",))],
            FaultCode.CONTROLLER_MISSING,
            "trajectory",
        ),
        (
            [replace(ACTIVE_CONTROLLER, is_discovery_complete=False)],
            FaultCode.CONTROLLER_PENDING,
            ACTIVE_CONTROLLER.topic,
        ),
    ],
)
def test_unusable_controllers_give_fault(subscribers, expected_code, expected_fragment):
    selection = select_controller(subscribers, WIRING, JOINT_NAMES, {"/"})
    assert selection.route == NO_ROUTE
    assert selection.fault.code is expected_code
    assert expected_fragment in selection.fault.message
