"""Checks the robot's topics, its controller and the other nodes that a run needs."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.hardware.state_log import JointStateLog
from bpe_ros.ros.check.findings import Finding, Severity, Subject
from bpe_ros.ros.common.graph import list_foreign_nodes, list_topics
from bpe_ros.ros.common.node import SettingsNode, open_node
from bpe_ros.ros.robot.clients import check_reward_publisher
from bpe_ros.ros.robot.discovery.config import DEFAULT_DISCOVERY_CONFIG
from bpe_ros.ros.robot.discovery.controller_discovery import ControllerDiscovery
from bpe_ros.ros.robot.gripper import create_missing_gripper_fault
from bpe_ros.ros.robot.topics import RobotTopics
from bpe_ros.settings import Settings
from bpe_ros.signals.joints import JointSource
from bpe_ros.tasks.robot import RobotTask

TRIGGER_SERVICE_TYPE = "std_srvs/srv/Trigger"


@dataclass(frozen=True)
class RobotCheckConfig:
    """The timing of the robot check.

    Attributes:
        discovery_timeout_s: the timeout for discovering the robot's endpoints and controller.
        pending_timeout_s: the extension of `discovery_timeout_s` while a command subscriber has
            not reported its joints.
        observation_time_s: the duration for which the joint states are recorded.
        poll_period_s: the maximum interval between two checks.
        min_rate_fraction: the fraction of the control rate below which the joint state rate is
            reported as slow.
    """

    discovery_timeout_s: float = 8.0
    pending_timeout_s: float = DEFAULT_DISCOVERY_CONFIG.response_timeout_s
    observation_time_s: float = 1.0
    poll_period_s: float = 0.02
    min_rate_fraction: float = 0.9


DEFAULT_ROBOT_CHECK_CONFIG = RobotCheckConfig()


def check_robot(
    task: RobotTask, settings: Settings, config: RobotCheckConfig = DEFAULT_ROBOT_CHECK_CONFIG
) -> Iterator[Finding]:
    """Initialize rclpy, and observe the robot. No command publisher is created."""
    with open_node("check", settings) as main_node:
        checker = _RobotChecker(main_node, task, config)
        checker.wait_for_discovery()
        yield from checker.check_joint_states()
        faults = checker.list_connection_faults()
        for fault in faults:
            yield Finding.from_fault(Subject.CONNECTION, fault)
        if not faults:
            yield from checker.check_controller()
        checker.close()


class _RobotChecker:
    def __init__(self, main_node: SettingsNode, task: RobotTask, config: RobotCheckConfig) -> None:
        self._robot = task.robot
        self._config = config
        topics = RobotTopics(main_node, task, main_node.settings)
        self._node = topics.node
        self._state = topics.state
        self._wiring = topics.wiring
        self._discovery = ControllerDiscovery(topics, is_passive=True)
        self._reward_topic = None
        if main_node.settings.reward_topic:
            self._reward_topic = main_node.resolve_topic_name(main_node.settings.reward_topic)

    def wait_for_discovery(self) -> None:
        start_time = time.monotonic()
        while self.list_connection_faults() or self._state.check_validity(is_moving=False):
            timeout_s = self._config.discovery_timeout_s
            if self._discovery.subscribers.has_pending_subscribers:
                timeout_s += self._config.pending_timeout_s
            if time.monotonic() >= start_time + timeout_s:
                return
            self._node.spin_once(self._config.poll_period_s)

    def list_connection_faults(self) -> list[Fault]:
        """Return a fault for the controller, and for each other endpoint that is missing."""
        node = self._node
        faults = [
            self._discovery.check_graph(is_moving=False) or self._discovery.check_events(),
            self._check_reset_service(),
        ]
        if self._reward_topic is not None:
            faults.append(check_reward_publisher(node, self._reward_topic))
        else:  # the task's own reward needs the signals
            for source_name, topic in self._wiring.signal_topics.items():
                if node.count_publishers(topic) == 0:
                    message = f"no node publishes the signals of {source_name} on {topic}"
                    faults.append(Fault(FaultCode.SIGNAL_MISSING, message))
        for object_name, topic in self._wiring.release_topics.items():
            if node.count_subscribers(topic) == 0:
                faults.append(create_missing_gripper_fault(object_name, topic))
        return [fault for fault in faults if fault is not None]

    def check_joint_states(self) -> Iterator[Finding]:
        """Validate the joint states for `observation_time_s`, as strictly as during a motion."""
        self._state.start_motion()
        fault = None
        end_time = time.monotonic() + self._config.observation_time_s
        with self._state.record_states() as log:
            while time.monotonic() < end_time:
                self._node.spin_once(self._config.poll_period_s)
                fault = fault or self._state.check_validity(is_moving=True)
        if fault is None:
            yield from self._describe_joint_states(log)
            return
        other_topics = self._list_other_state_topics()
        has_received_states = bool(log.stamps[0])  # the stamps of the first joint
        if other_topics and not has_received_states:
            advice = f"should joint_states_topic be {', '.join(other_topics)}?"
            fault = Fault(fault.code, f"{fault}; {advice}")
        yield Finding.from_fault(Subject.JOINT_STATES, fault)

    def check_controller(self) -> Iterator[Finding]:
        """Report the evidence that the selected command subscriber is the robot's controller."""
        route = self._discovery.route
        subscribers = list_foreign_nodes(self._node.get_subscriptions_info_by_topic(route.topic))
        state_publishers = self._list_publishers(self._wiring.state_topic)
        commands_text = f"{self._wiring.command_interface.name} commands on {route.topic}"
        if route.is_active:
            message = f"an active controller accepts {commands_text}"
            yield Finding(Severity.OK, Subject.CONTROLLER, message)
        elif self._discovery.subscribers.has_controller(route.topic):
            message = (
                f"a controller accepts {commands_text}, but no manager reports whether it is active"
            )
            yield Finding(Severity.NOTE, Subject.CONTROLLER, message)
        elif set(subscribers) & set(state_publishers):
            message = f"the robot's driver accepts {commands_text}"
            yield Finding(Severity.OK, Subject.CONTROLLER, message)
        else:
            message = (
                f"no subscriber to {route.topic} ({', '.join(subscribers)}) reports its joints or "
                "publishes the robot's state, so the topic may have no controller"
            )
            yield Finding.from_fault(
                Subject.CONTROLLER, Fault(FaultCode.CONTROLLER_MISSING, message)
            )
        command_publishers = self._list_publishers(route.topic)
        if command_publishers:
            publisher_names = ", ".join(command_publishers)
            message = (
                f"{publisher_names} can also publish on {route.topic}, which would stop the robot"
            )
            yield Finding(Severity.NOTE, Subject.FOREIGN_PUBLISHERS, message)

    def close(self) -> None:
        self._node.destroy_node()

    def _check_reset_service(self) -> Fault | None:
        service_name = self._wiring.reset_service
        if service_name is None:
            return None
        service_types = dict(self._node.get_service_names_and_types())
        if TRIGGER_SERVICE_TYPE in service_types.get(service_name, ()):
            return None
        return Fault(FaultCode.PEER_MISSING, f"there is no reset service {service_name}")

    def _describe_joint_states(self, log: JointStateLog) -> Iterator[Finding]:
        robot = self._robot
        rate_hz = min(_compute_rate(stamps) for stamps in log.stamps)
        message = f"{self._wiring.state_topic} has every joint, at {rate_hz:.0f} Hz"
        yield Finding(Severity.OK, Subject.JOINT_STATES, message)
        if rate_hz < self._config.min_rate_fraction / robot.control_period:
            message = f"the joint states are slower than the task's {1 / robot.control_period:g} Hz"
            yield Finding(Severity.NOTE, Subject.STATE_RATE, message)
        if not self._state.has_published_velocity:
            message = "the joint states have no velocities, which will be estimated from positions"
            yield Finding(Severity.NOTE, Subject.ESTIMATED_VELOCITY, message)
        position = self._state.full_position
        distances = abs(robot.limits.compute_displacement(start=position, end=robot.home))
        joint_name = robot.joint_names[distances.argmax()]
        message = (
            f"once armed the robot moves home; {joint_name} is farthest, by {distances.max():.2g}"
        )
        yield Finding(Severity.NOTE, Subject.HOMING_DISTANCE, message)

    def _list_other_state_topics(self) -> list[str]:
        return [
            topic
            for topic in list_topics(self._node, JointSource.message_type)
            if topic != self._wiring.state_topic and self._node.count_publishers(topic) > 0
        ]

    def _list_publishers(self, topic: str) -> list[str]:
        return list_foreign_nodes(self._node.get_publishers_info_by_topic(topic))


def _compute_rate(stamps: Sequence[float]) -> float:
    """Return the mean rate of `stamps` in Hz, or 0 if there are fewer than two."""
    if len(stamps) < 2:  # possible with a long `state_timeout`
        return 0.0
    return (len(stamps) - 1) / (stamps[-1] - stamps[0])
