"""Injects faults into a robot's joint states and clock."""

import math
from enum import Enum, auto

from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState

RAW_STATE_TOPIC = "/raw"
CLOCK_JUMP_S = 100


class StateFault(Enum):
    NO_STATES = auto()
    NO_ELBOW = auto()
    NAN_POSITION = auto()
    NAN_VELOCITY = auto()
    SECOND_PUBLISHER = auto()
    CLOCK_PAUSED = auto()
    CLOCK_JUMPS_BACK = auto()


class StateRelay:
    """Republishes the two-link robot's states on `/joint_states`, and their stamps on `/clock`."""

    def __init__(self, probe):
        self._fault = None
        self._clock_offset_s = 0
        self._state_publisher = probe.create_publisher(JointState, "/joint_states", 10)
        self._second_publisher = probe.create_publisher(JointState, "/joint_states", 10)
        self._clock_publisher = probe.create_publisher(Clock, "/clock", 10)
        probe.create_subscription(JointState, RAW_STATE_TOPIC, self._relay_state, 10)

    def set_fault(self, fault):
        """Apply a `StateFault` from now on, or no fault if `fault` is None."""
        self._fault = fault
        if fault is StateFault.CLOCK_JUMPS_BACK:
            self._clock_offset_s += CLOCK_JUMP_S

    def _relay_state(self, state):
        fault = self._fault
        state.header.stamp.sec -= self._clock_offset_s
        if fault is StateFault.CLOCK_PAUSED:
            return
        if fault is StateFault.NAN_POSITION:
            state.position[1] = math.nan
        elif fault is StateFault.NAN_VELOCITY:
            state.velocity[0] = math.nan
        elif fault is StateFault.SECOND_PUBLISHER:
            self._second_publisher.publish(_select_shoulder(state))
        if fault is StateFault.NO_ELBOW:
            self._state_publisher.publish(_select_shoulder(state))
        elif fault is not StateFault.NO_STATES:
            self._state_publisher.publish(state)
        self._clock_publisher.publish(Clock(clock=state.header.stamp))


def _select_shoulder(state):
    return JointState(
        header=state.header,
        name=["shoulder"],
        position=state.position[:1],
        velocity=state.velocity[:1],
    )
