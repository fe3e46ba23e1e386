"""The pose of a free object, or of a floating robot's base."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.trajectory import Signals
from bpe_ros.robot.scene import format_pose_signal_name
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.robot.transforms import create_transform, pose_to_transform, transform_to_pose
from bpe_ros.signals.base import (
    SignalSample,
    SignalSource,
    SimulatedState,
    format_topic_name,
    read_header_stamp,
)

COLUMN_SUFFIXES = ("x", "y", "z", "qx", "qy", "qz", "qw")


@dataclass(frozen=True)
class PoseSource(SignalSource):
    """Provides `NAME/pose`: a position in m, followed by a quaternion in the order x, y, z, w.

    Attributes:
        name: the name of the object or of the root link.
        body_index: the index of `name` in the scene's `free_body_names`.
        frame_id: the frame that messages must be in, or None for any frame if the base floats.
        is_floating_base: whether the body is the robot's root link.
    """

    message_type = "geometry_msgs/msg/PoseStamped"

    name: str
    body_index: int
    frame_id: str | None = None
    is_floating_base: bool = False

    @classmethod
    def create_sources(cls, robot: RobotSpec) -> Sequence[Self]:
        root_link = robot.model.root_link
        frame_id = None if robot.scene.is_floating else root_link
        return [
            cls(name=name, body_index=index, frame_id=frame_id, is_floating_base=name == root_link)
            for index, name in enumerate(robot.scene.free_body_names)
        ]

    @property
    def signal_name(self) -> str:
        return format_pose_signal_name(self.name)

    @property
    def default_topic(self) -> str:
        return format_topic_name(self.name, "pose")

    @property
    def column_names(self) -> Mapping[str, Sequence[str]]:
        return {self.signal_name: [f"{self.name}/{suffix}" for suffix in COLUMN_SUFFIXES]}

    @property
    def is_safety_critical(self) -> bool:
        return self.is_floating_base

    def simulate_signals(self, state: SimulatedState) -> Signals:
        if state.poses is None:
            return {}
        return {self.signal_name: state.poses[..., self.body_index, :]}

    def decode_message(self, message: Any) -> SignalSample:
        position = message.pose.position
        rotation = message.pose.orientation
        pose = [position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w]
        return SignalSample(
            stamp=read_header_stamp(message),
            signals={self.signal_name: np.array(pose)},
            frame_id=message.header.frame_id,
        )

    def encode_message(self, signals: Signals, message: Any) -> None:
        pose = signals[self.signal_name].tolist()
        position = message.pose.position
        rotation = message.pose.orientation
        position.x, position.y, position.z = pose[:3]
        rotation.x, rotation.y, rotation.z, rotation.w = pose[3:]

    def check_sample(self, sample: SignalSample, topic: str) -> Fault | None:
        if self.frame_id is not None and sample.frame_id.lstrip("/") not in ("", self.frame_id):
            message = f"{topic} is in the frame {sample.frame_id}; publish it in {self.frame_id}"
            return Fault(FaultCode.SIGNAL_INVALID, message)
        pose = sample.signals[self.signal_name]
        if not np.isfinite(pose).all() or not pose[3:].any():
            message = f"{topic} has no valid pose: a value is not finite, or the quaternion is zero"
            return Fault(FaultCode.SIGNAL_INVALID, message)
        return None

    def interpolate_signals(self, stamps: Array, signals: Signals, times: Array) -> Signals:
        """Interpolate after aligning the quaternions' signs, since q and -q are one rotation."""
        poses = signals[self.signal_name].copy()
        quaternions = poses[:, 3:]
        signs = np.where((quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0, -1, 1)
        quaternions[1:] *= np.cumprod(signs)[:, None]
        return super().interpolate_signals(stamps, {self.signal_name: poses}, times)

    def compute_episode_transform(self, initial_signals: Signals) -> Array | None:
        """Return the transform that puts a floating base above the origin, facing along x."""
        if not self.is_floating_base:
            return None
        base_transform = pose_to_transform(initial_signals[self.signal_name])
        yaw = np.arctan2(base_transform[1, 0], base_transform[0, 0])
        rotation = create_transform((0, 0, 0), rpy=(0, 0, -yaw))
        translation = create_transform((-base_transform[0, 3], -base_transform[1, 3], 0))
        return rotation @ translation

    def transform_signals(self, signals: Signals, transform: Array) -> Signals:
        transformed = transform @ pose_to_transform(signals[self.signal_name])
        return {self.signal_name: transform_to_pose(transformed)}
