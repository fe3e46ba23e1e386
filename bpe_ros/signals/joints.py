"""The positions and velocities of a task's joints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import (
    COMMAND,
    JOINT_EFFORT,
    JOINT_POSITION,
    JOINT_VELOCITY,
    Signals,
    Trajectory,
)
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.signals.base import SignalSample, SignalSource, SimulatedState, read_header_stamp

SIGNALS_BY_COLUMN_SUFFIX = {
    "position": JOINT_POSITION,
    "velocity": JOINT_VELOCITY,
    "command": COMMAND,
    "effort": JOINT_EFFORT,
}


@dataclass(frozen=True)
class JointSource(SignalSource):
    """Provides `joint/position` and `joint/velocity`.

    Attributes:
        joint_names: the driven joints, followed by the passive joints.
    """

    message_type = "sensor_msgs/msg/JointState"
    is_buffered = False

    joint_names: tuple[str, ...]
    name: str = "joint"

    @classmethod
    def create_sources(cls, robot: RobotSpec) -> Sequence[Self]:
        return [cls(robot.joint_names)]

    @property
    def default_topic(self) -> str:
        return "/joint_states"

    @property
    def column_names(self) -> Mapping[str, Sequence[str]]:
        return {
            JOINT_POSITION: [f"{name}/position" for name in self.joint_names],
            JOINT_VELOCITY: [f"{name}/velocity" for name in self.joint_names],
        }

    def simulate_signals(self, state: SimulatedState) -> Signals:
        return {JOINT_POSITION: state.position, JOINT_VELOCITY: state.velocity}

    def decode_message(self, message: Any) -> SignalSample:
        """Select the joints by name. A value that the message lacks is NaN."""
        signals = {
            JOINT_POSITION: self._select_joints(message.name, message.position),
            JOINT_VELOCITY: self._select_joints(message.name, message.velocity),
        }
        return SignalSample(stamp=read_header_stamp(message), signals=signals)

    def encode_message(self, signals: Signals, message: Any) -> None:
        message.name = list(self.joint_names)
        message.position.extend(signals[JOINT_POSITION].tolist())
        message.velocity.extend(signals[JOINT_VELOCITY].tolist())
        if JOINT_EFFORT in signals:
            message.effort.extend(signals[JOINT_EFFORT].tolist())

    def format_columns(self, trajectory: Trajectory) -> dict[str, Array]:
        """Group the columns by joint, and include each driven joint's command and effort.

        A command or effort applies from its row's time to the next row, so the last row has NaN.
        """
        row_count = len(trajectory.time)
        columns = {}
        for index, joint_name in enumerate(self.joint_names):
            for suffix, signal_name in SIGNALS_BY_COLUMN_SUFFIX.items():
                signal = trajectory.signals[signal_name]
                if index < signal.shape[1]:  # a passive joint has no command or effort
                    padded_column = np.append(signal[:, index], np.nan)
                    columns[f"{joint_name}/{suffix}"] = padded_column[:row_count]
        return columns

    def _select_joints(self, names: Sequence[str], joint_values: Sequence[float]) -> Array:
        values_by_name = dict(zip(names, joint_values, strict=False))
        return np.array([values_by_name.get(name, np.nan) for name in self.joint_names])
