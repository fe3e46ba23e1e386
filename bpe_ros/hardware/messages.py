"""The JSON messages between the safety monitor and its client."""

import json
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, Self

from bpe_ros.core.faults import Fault


class RequestKind(StrEnum):
    """The kinds of request that a client sends to the safety monitor."""

    IDLE = auto()  # end the motion, if there is one
    RESET = auto()  # end the motion, and let the user's reset service command the robot
    HEARTBEAT = auto()  # start or continue a motion
    COMMAND = auto()  # start or continue a motion, and publish a command
    STOP = auto()  # stop the robot, and disarm


@dataclass(frozen=True)
class MotionRequest:
    """A request from the runner or the controller node to the safety monitor.

    Attributes:
        client_id: the identifier of the sending process.
        stop_count: the monitor's stop count when it gave permission. A later stop invalidates the
            request.
        payload: the command, in the JSON form of its command interface.
        fault: the cause, if `kind` is STOP.
    """

    client_id: str
    stop_count: int
    kind: RequestKind
    payload: Any = None
    fault: Fault | None = None

    def to_json(self) -> str:
        fields = {
            "client_id": self.client_id,
            "stop_count": self.stop_count,
            "kind": self.kind.value,
            "payload": self.payload,
            "fault": _encode_fault(self.fault),
        }
        return json.dumps(fields)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Raises `KeyError`, `TypeError` or `ValueError` if `text` is malformed."""
        fields = json.loads(text)
        return cls(
            client_id=fields["client_id"],
            stop_count=fields["stop_count"],
            kind=RequestKind(fields["kind"]),
            payload=fields["payload"],
            fault=_decode_fault(fields["fault"]),
        )


@dataclass(frozen=True)
class ControllerRoute:
    """The controller that the monitor has selected.

    Attributes:
        joint_names: the driven joints, in the order of the controller's commands.
        is_active: whether a controller manager reports the controller as active.
    """

    topic: str = ""
    joint_names: tuple[str, ...] = ()
    is_active: bool = False


NO_ROUTE = ControllerRoute()


@dataclass(frozen=True)
class MonitorStatus:
    """The status that the safety monitor publishes. The defaults apply until one is received.

    Attributes:
        command_layout: the kind of command and the joints that the monitor accepts.
        client_id: the ID of the client whose requests the monitor accepts, or "".
        stop_fault: the cause of the last stop, until the robot is armed again.
        rest_fault: with a `stop_fault`, the reason why the robot is not known to be at rest.
        blocking_fault: the fault that prevents a motion now, apart from arming.
        is_busy: whether the monitor is still commanding the robot.
        trajectory_start_time: the start time of the last trajectory, in s on the robot's clock.
        received_point_count: the number of accepted points of an incomplete trajectory.
    """

    command_layout: str = ""
    client_id: str = ""
    stop_count: int = -1
    is_armed: bool = False
    stop_fault: Fault | None = None
    rest_fault: Fault | None = None
    blocking_fault: Fault | None = None
    is_busy: bool = False
    trajectory_start_time: float = 0.0
    received_point_count: int = 0
    route: ControllerRoute = NO_ROUTE

    def format_stop(self) -> str:
        """Return the cause of the last stop, or "". It says "stopped" only for a robot at rest."""
        if self.stop_fault is None:
            return ""
        if self.rest_fault is None:
            return f"stopped: {self.stop_fault}"
        return f"commanded to stop, and {self.rest_fault}: {self.stop_fault}"

    def to_json(self) -> str:
        fields = {
            "command_layout": self.command_layout,
            "client_id": self.client_id,
            "stop_count": self.stop_count,
            "is_armed": self.is_armed,
            "stop_fault": _encode_fault(self.stop_fault),
            "rest_fault": _encode_fault(self.rest_fault),
            "blocking_fault": _encode_fault(self.blocking_fault),
            "is_busy": self.is_busy,
            "trajectory_start_time": self.trajectory_start_time,
            "received_point_count": self.received_point_count,
            "route": {
                "topic": self.route.topic,
                "joint_names": self.route.joint_names,
                "is_active": self.route.is_active,
            },
        }
        return json.dumps(fields)

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        route = ControllerRoute(
            topic=fields["route"]["topic"],
            joint_names=tuple(fields["route"]["joint_names"]),
            is_active=fields["route"]["is_active"],
        )
        return cls(
            command_layout=fields["command_layout"],
            client_id=fields["client_id"],
            stop_count=fields["stop_count"],
            is_armed=fields["is_armed"],
            stop_fault=_decode_fault(fields["stop_fault"]),
            rest_fault=_decode_fault(fields["rest_fault"]),
            blocking_fault=_decode_fault(fields["blocking_fault"]),
            is_busy=fields["is_busy"],
            trajectory_start_time=fields["trajectory_start_time"],
            received_point_count=fields["received_point_count"],
            route=route,
        )


def _encode_fault(fault: Fault | None) -> dict[str, str] | None:
    return None if fault is None else fault.to_json()


def _decode_fault(fields: dict[str, str] | None) -> Fault | None:
    return None if fields is None else Fault.from_json(fields)
