"""The sim_robot node's main loop, and its subscriptions to commands and releases."""

import gc
import posixpath
import time
from dataclasses import dataclass
from typing import Any

from builtin_interfaces.msg import Time
from rclpy.serialization import deserialize_message
from std_msgs.msg import Empty
from std_srvs.srv import Trigger

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.hardware.deployment import load_robot_problem
from bpe_ros.hardware.simulated_robot import SimulatedRobot
from bpe_ros.ros.common.messages import decode_seconds
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.polling_node import PollingNode
from bpe_ros.ros.common.qos import DEFAULT_QUEUE_DEPTH, create_best_effort_qos
from bpe_ros.ros.common.services import create_trigger_service
from bpe_ros.ros.robot.gripper import get_cancel_topic
from bpe_ros.ros.robot.simulated.controller_manager import (
    SimulatedControllerManager,
    create_parameter_service,
)
from bpe_ros.ros.robot.simulated.fault_injection import create_fault_injection
from bpe_ros.ros.robot.simulated.sensors import SensorPublisher
from bpe_ros.ros.robot.simulated.socket_buffers import enlarge_receive_buffers
from bpe_ros.ros.robot.topics import resolve_wiring
from bpe_ros.ros.serialization.commands import TrajectoryCommand, get_command_codec
from bpe_ros.ros.serialization.trajectory_bytes import decode_trajectory_bytes

FALLBACK_CONTROLLER_NAME = "simulated_controller"  # for a command topic in the root namespace
CLOCK_START_TIME_S = 1.0  # a stamp of 0 denotes an unstamped message
LONG_TRAJECTORY_SIZE_BYTES = 2**16  # rclpy needs about 5 ms to deserialize a message of this size


@dataclass(frozen=True)
class SimRobotNodeConfig:
    """The timing of the main loop.

    Attributes:
        max_publish_lag_s: the lag behind real time above which states are not published.
        main_node_period_s: the interval for spinning the main node and the controller manager.
    """

    max_publish_lag_s: float = 0.1
    main_node_period_s: float = 0.1


DEFAULT_SIM_ROBOT_NODE_CONFIG = SimRobotNodeConfig()


class SimRobotNode:
    """Steps the simulated robot in real time, or at `sim_pace` times real time.

    With `use_sim_time` it publishes the clock, which slows down if the simulation lags.
    """

    def __init__(
        self, main_node: SettingsNode, config: SimRobotNodeConfig = DEFAULT_SIM_ROBOT_NODE_CONFIG
    ) -> None:
        settings = main_node.settings
        # The node that commands the robot needs these permissions, and checks them.
        permissive_settings = settings.replace(may_fall=True, reset_service="unused")
        problem = load_robot_problem(permissive_settings)
        task = problem.robot_task
        dynamics = problem.dynamics_model.get_most_likely_dynamics(task.robot)
        wiring = resolve_wiring(main_node, task, settings)
        self._main_node = main_node
        self._config = config
        self._real_time_factor = settings.sim_pace
        self._has_clock = wiring.clock_topic is not None
        if self._real_time_factor != 1 and not self._has_clock:
            raise BpeError(
                "sim_pace needs use_sim_time:=true, for sim_robot and all of its clients"
            )

        # In ros2_control, a controller's command topic is under the name of its node.
        namespace, controller_name = posixpath.split(posixpath.dirname(wiring.command_topic))
        self._node = PollingNode(controller_name or FALLBACK_CONTROLLER_NAME, namespace)
        start_time = CLOCK_START_TIME_S if self._has_clock else time.time()
        self._robot = SimulatedRobot(task, dynamics, settings, settings.seed, start_time)
        self._step_time = time.monotonic()  # the monotonic time of the latest simulation step
        self._sensors = SensorPublisher(self._node, self._robot, wiring)
        self._manager: SimulatedControllerManager | None = None
        if settings.sim_manager:
            self._manager = SimulatedControllerManager(
                self._node, self._robot.controller, wiring.diagnostics_topic
            )
        create_parameter_service(self._node, task.robot)
        create_fault_injection(
            self._node, wiring.simulator_namespace, self._robot, self._report_controller_state
        )
        for object_name, topic in wiring.release_topics.items():
            self._subscribe_to_releases(object_name, topic)
        self._codec = get_command_codec(wiring.command_interface)
        self._last_message = b""
        self._node.create_subscription(
            self._codec.message_class,
            wiring.command_topic,
            self._handle_command,
            create_best_effort_qos(DEFAULT_QUEUE_DEPTH),
            raw=True,
        )
        enlarge_receive_buffers()
        if wiring.reset_service:
            create_trigger_service(self._node, wiring.reset_service, self._handle_reset)
        gc.freeze()  # a full collection of all imported objects would take several periods

    def spin(self) -> None:
        """Simulate until the process is interrupted."""
        step_period = self._robot.state_period / self._real_time_factor
        next_main_node_time = 0.0
        while True:
            due_time = self._step_time + step_period
            self._node.spin_once(due_time - time.monotonic())
            now = time.monotonic()
            if now >= due_time:
                self._robot.advance_time()
                self._step_time = due_time
                if self._has_clock:  # simulated time slows down instead of catching up
                    self._step_time = max(due_time, now - step_period)
                if now - self._step_time < self._config.max_publish_lag_s:
                    self._sensors.publish_state()
            if now >= next_main_node_time:
                next_main_node_time = now + self._config.main_node_period_s
                self._main_node.spin_once(0)
                self._report_controller_state()

    def _subscribe_to_releases(self, object_name: str, release_topic: str) -> None:
        def handle_release(release_time: Time) -> None:
            self._robot.release_object(object_name, decode_seconds(release_time))

        def handle_cancel(_message: Empty) -> None:
            self._robot.cancel_release(object_name)

        self._node.create_subscription(Time, release_topic, handle_release, 1)
        self._node.create_subscription(Empty, get_cancel_topic(release_topic), handle_cancel, 1)

    def _report_controller_state(self) -> None:
        if self._manager is not None:
            self._manager.report_state()

    def _handle_command(self, message: bytes) -> None:
        if self._is_long_trajectory(message) and message == self._last_message:
            return  # a copy changes nothing, and fitting its spline again would delay the states
        self._last_message = message
        fault = self._forward_command(message)
        if fault is not None:
            self._main_node.get_logger().error(fault.message, throttle_duration_sec=1)

    def _is_long_trajectory(self, message: bytes) -> bool:
        is_trajectory = not self._robot.task.robot.command_interface.is_streamed
        return is_trajectory and len(message) > LONG_TRAJECTORY_SIZE_BYTES

    def _decode_command(self, message: bytes) -> Any:
        if self._is_long_trajectory(message):
            return decode_trajectory_bytes(message)
        return self._codec.decode_command(deserialize_message(message, self._codec.message_class))

    def _forward_command(self, message: bytes) -> Fault | None:
        try:
            command = self._decode_command(message)
        except BpeError as error:
            return Fault(FaultCode.INVALID_COMMAND, f"refused a command: {error}")
        controller = self._robot.controller
        arrival_time = self._estimate_robot_time()
        if isinstance(command, TrajectoryCommand):
            return controller.handle_trajectory(
                command.joint_names, command.trajectory, command.start_time, arrival_time
            )
        return controller.handle_command(command, arrival_time)

    def _estimate_robot_time(self) -> float:
        """Return the current time on the robot's clock, which advances only in steps."""
        elapsed_s = (time.monotonic() - self._step_time) * self._real_time_factor
        if self._has_clock:
            elapsed_s = min(elapsed_s, self._robot.state_period)
        return self._robot.time + elapsed_s

    def _handle_reset(self) -> Trigger.Response:
        self._robot.reset()
        return Trigger.Response(success=True)


def run_node(node: SettingsNode) -> None:
    """Run the simulated robot."""
    SimRobotNode(node).spin()
