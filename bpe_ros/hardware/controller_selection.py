"""Selects the controller that receives the task's commands, or explains why none can."""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bpe_ros.commands.base import CommandInterface
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.hardware.messages import NO_ROUTE, ControllerRoute
from bpe_ros.hardware.wiring import Wiring

ACTIVE_STATE = "active"  # the label of ros2_control's active lifecycle state


@dataclass(frozen=True)
class CommandSubscriber:
    """A node that subscribes to a topic with the interface's message type.

    Attributes:
        joint_names, interface_name, allows_partial_goals: the node's parameters, if it is a
            ros2_control controller.
        lifecycle_state: the state label that a controller manager has reported, or "".
        is_discovery_complete: whether the node has had time to report its parameters and state.
    """

    topic: str
    node_name: str
    joint_names: tuple[str, ...] = ()
    interface_name: str = ""
    allows_partial_goals: bool = False
    lifecycle_state: str = ""
    is_discovery_complete: bool = True

    @property
    def is_active(self) -> bool:
        return self.lifecycle_state == ACTIVE_STATE


@dataclass(frozen=True)
class ControllerSelection:
    """The route to the selected controller, or `NO_ROUTE` and the fault that prevents selection."""

    route: ControllerRoute = NO_ROUTE
    fault: Fault | None = None


def select_controller(
    subscribers: Sequence[CommandSubscriber],
    wiring: Wiring,
    joint_names: Sequence[str],
    namespaces: Collection[str],
) -> ControllerSelection:
    """Select among `subscribers` for the driven `joint_names`.

    Unless the command topic is fixed, the result is the one active controller for these joints in
    the robot's `namespaces`. On the default topic, a subscriber need not be a controller.
    """
    interface = wiring.command_interface
    topic_subscribers = [node for node in subscribers if node.topic == wiring.command_topic]
    topic_controllers = [node for node in topic_subscribers if node.joint_names]
    joint_controllers = [node for node in subscribers if set(node.joint_names) & set(joint_names)]
    if wiring.is_command_topic_fixed:
        awaited_subscribers: Sequence[CommandSubscriber] = topic_subscribers
        candidates = topic_controllers
    else:
        awaited_subscribers = subscribers
        candidates = [
            node for node in joint_controllers if posixpath.dirname(node.node_name) in namespaces
        ]

    for node in awaited_subscribers:
        if not node.is_discovery_complete:
            message = f"the controller on {node.topic} has not yet reported its joints"
            return _reject_selection(FaultCode.CONTROLLER_PENDING, message)
    matching = [node for node in candidates if _check_match(node, interface, joint_names) is None]
    if matching:
        return _select_active_controller(matching, joint_names)

    mismatched = candidates or [node for node in topic_controllers if node not in joint_controllers]
    if mismatched:
        closest_match = max(
            mismatched,
            key=lambda node: (interface.matches_controller(node.interface_name), node.is_active),
        )
        return ControllerSelection(fault=_check_match(closest_match, interface, joint_names))
    if topic_subscribers and not topic_controllers:
        route = ControllerRoute(topic=wiring.command_topic, joint_names=tuple(joint_names))
        return ControllerSelection(route=route)
    message = _explain_missing_controller(joint_controllers, wiring, joint_names)
    return _reject_selection(FaultCode.CONTROLLER_MISSING, message)


def _select_active_controller(
    controllers: Sequence[CommandSubscriber], joint_names: Sequence[str]
) -> ControllerSelection:
    """Select the only active controller. One without a lifecycle state counts as active."""
    active_controllers = [
        node for node in controllers if node.is_active or not node.lifecycle_state
    ]
    if len(active_controllers) == 1:
        selected = active_controllers[0]
        route = ControllerRoute(
            topic=selected.topic,
            joint_names=tuple(name for name in selected.joint_names if name in joint_names),
            is_active=selected.is_active,
        )
        return ControllerSelection(route=route)
    if active_controllers:
        topics = " and ".join(node.topic for node in active_controllers)
        message = f"{topics} all command these joints; choose one as command_topic"
        return _reject_selection(FaultCode.CONTROLLER_AMBIGUOUS, message)
    states = ", and ".join(f"{node.node_name} is {node.lifecycle_state}" for node in controllers)
    advice = "activate one" if len(controllers) > 1 else "activate it"
    return _reject_selection(FaultCode.CONTROLLER_INACTIVE, f"the controller {states}; {advice}")


def _check_match(
    controller: CommandSubscriber, interface: CommandInterface, joint_names: Sequence[str]
) -> Fault | None:
    missing_names = [name for name in joint_names if name not in controller.joint_names]
    shared_names = [name for name in joint_names if name in controller.joint_names]
    extra_names = [name for name in controller.joint_names if name not in joint_names]
    if controller.interface_name and not interface.matches_controller(controller.interface_name):
        mismatch = f"accepts {controller.interface_name}, not {interface.name}"
    elif missing_names:
        mismatch = f"does not drive {', '.join(missing_names)}"
        if shared_names:
            mismatch += f"; to omit it, set joints:=[{', '.join(shared_names)}]"
    elif extra_names and not controller.allows_partial_goals:
        advice = f"add that to `joints`, or {interface.extra_joint_advice}"
        mismatch = f"also drives {', '.join(extra_names)}: {advice}"
    else:
        return None
    return Fault(FaultCode.CONTROLLER_MISMATCH, f"the controller {controller.node_name} {mismatch}")


def _explain_missing_controller(
    joint_controllers: Sequence[CommandSubscriber], wiring: Wiring, joint_names: Sequence[str]
) -> str:
    commands = f"{wiring.command_interface.name} commands for {', '.join(joint_names)}"
    if wiring.is_command_topic_fixed:
        return f"no controller subscribes to {wiring.command_topic} for {commands}"
    if joint_controllers:
        return (
            f"{joint_controllers[0].node_name} is in another namespace than {wiring.state_topic}; "
            f"if it is this robot's, set command_topic:={joint_controllers[0].topic}"
        )
    return f"no controller accepts {commands}"


def _reject_selection(code: FaultCode, message: str) -> ControllerSelection:
    return ControllerSelection(fault=Fault(code, message))
