"""The topics and nodes of a ros2_control robot that does not move, in the test's process."""

import math
import random

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from lifecycle_msgs.msg import State, TransitionEvent
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

JOINT_NAMES = ["shoulder", "elbow"]
POSITIONS = {"shoulder": 0.02, "elbow": -0.03}
VELOCITIES = {"shoulder": 0.03, "elbow": -0.02}
UNKNOWN_JOINT_VELOCITY = 9.0  # in rad/s, for a joint that is not in `JOINT_NAMES`
POSITION_NOISE_RAD = 1e-12  # an exactly constant state would be detected as frozen
STATE_PERIOD_S = 0.01
TRANSITION_PERIOD_S = 0.2
MANAGER_REPORT_PERIOD_S = 0.1


class ConstantStatePublisher:
    """Publishes an almost constant joint state, so that a controller's command is predictable.

    Attributes:
        velocity_scale: a factor on `VELOCITIES`, or None to publish no velocities.
    """

    def __init__(self, probe, topic="/joint_states", stamp_offset_s=0):
        self.velocity_scale = 1.0
        self._probe = probe
        self._topic = topic
        self._stamp_offset_s = stamp_offset_s
        self._publishers = []
        self._shoulder_revolution_count = 0
        probe.create_timer(STATE_PERIOD_S, self._publish_states)

    def start(self, *joint_groups, velocity_scale=1.0, qos=10, shoulder_revolution_count=0):
        """Publish each list of joint names in `joint_groups` from a new publisher."""
        self.velocity_scale = velocity_scale
        self._shoulder_revolution_count = shoulder_revolution_count
        self._publishers = [
            (self._probe.create_publisher(JointState, self._topic, qos), names)
            for names in joint_groups
        ]

    def stop(self):
        self._publishers = []

    def _publish_states(self):
        for publisher, names in self._publishers:
            position = np.array([POSITIONS.get(name, math.nan) for name in names])
            position[np.array(names) == "shoulder"] += math.tau * self._shoulder_revolution_count
            position += POSITION_NOISE_RAD * random.random()
            message = JointState(name=names, position=position.tolist())
            if self.velocity_scale is not None:
                velocity = [VELOCITIES.get(name, UNKNOWN_JOINT_VELOCITY) for name in names]
                message.velocity = (self.velocity_scale * np.array(velocity)).tolist()
            message.header.stamp = self._probe.get_clock().now().to_msg()
            message.header.stamp.sec += self._stamp_offset_s
            publisher.publish(message)


def create_effort_controller(probe, name, joint_names, lifecycle_state="active", namespace="/"):
    """Create a node with the name, topics and parameters of a forward_command_controller.

    The node publishes `lifecycle_state` periodically, unless `lifecycle_state` is None.
    """
    node = probe.create_peer_node(name, namespace=namespace)
    node.declare_parameters("", [("joints", joint_names), ("interface_name", "effort")])
    node.create_subscription(Float64MultiArray, "~/commands", lambda _: None, 1)
    if lifecycle_state is not None:
        publisher = node.create_publisher(TransitionEvent, "~/transition_event", 1)
        event = TransitionEvent(goal_state=State(label=lifecycle_state))
        node.create_timer(TRANSITION_PERIOD_S, lambda: publisher.publish(event))


def create_controller_manager(probe, controller_name, lifecycle_state):
    """Report the state of a controller on `/diagnostics`, as a controller manager does."""
    probe.create_service(
        Trigger, "/controller_manager/list_controllers", lambda _, response: response
    )
    status = DiagnosticStatus(
        name="controller_manager: Controllers Activity",
        values=[KeyValue(key=f"{controller_name}.state", value=lifecycle_state)],
    )
    publisher = probe.create_publisher(DiagnosticArray, "/diagnostics", 1)
    probe.create_timer(
        MANAGER_REPORT_PERIOD_S, lambda: publisher.publish(DiagnosticArray(status=[status]))
    )
