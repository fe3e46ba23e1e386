"""The interface of a sensor, in simulation, on a topic and in a recording."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.trajectory import Signals, Trajectory
from bpe_ros.robot.spec import RobotSpec


@dataclass(frozen=True, eq=False)
class SimulatedState:
    """The state of a physics backend. All arrays have the same leading axes.

    Attributes:
        position, velocity: (..., joints) the joint positions and velocities.
        poses: (..., free bodies, 7) the poses of the scene's `free_body_names`, or None without
            free bodies.
    """

    position: Array
    velocity: Array
    poses: Array | None = None


@dataclass(frozen=True, eq=False)
class SignalSample:
    """The contents of one message.

    Attributes:
        stamp: the time on the robot's clock in s, or 0 if the message has no stamp.
        signals: (size,) values by signal name.
        frame_id: the frame in which `signals` are expressed, or empty if the message names no
            frame.
    """

    stamp: float
    signals: Signals
    frame_id: str = ""


class SignalSource(ABC):
    """One sensor, which provides one or more named signals. Subclasses are frozen dataclasses.

    Messages are accessed by attribute, so a source imports nothing from ROS.

    Attributes:
        message_type: the ROS type of the source's messages, as `package/msg/Name`.
        is_buffered: whether a `SignalTracker` receives the messages. Joint states go to the state
            estimator instead.
        name: the prefix of the source's signal names.
    """

    message_type: ClassVar[str]
    is_buffered: ClassVar[bool] = True

    name: str

    @classmethod
    @abstractmethod
    def create_sources(cls, robot: RobotSpec) -> Sequence[Self]:
        """Return the sources of this type that `robot` has, which may be none."""

    @property
    @abstractmethod
    def default_topic(self) -> str: ...

    @property
    @abstractmethod
    def column_names(self) -> Mapping[str, Sequence[str]]:
        """The CSV column of each element of each signal, by signal name."""

    @property
    def signal_names(self) -> tuple[str, ...]:
        return tuple(self.column_names)

    @property
    def is_safety_critical(self) -> bool:
        """Whether fall detection uses the signals, so that a stale signal stops the robot."""
        return False

    @abstractmethod
    def simulate_signals(self, state: SimulatedState) -> Signals:
        """Return (..., size) signals, with the leading axes of `state`."""

    @abstractmethod
    def decode_message(self, message: Any) -> SignalSample:
        """Return the contents of a message of type `message_type`."""

    @abstractmethod
    def encode_message(self, signals: Signals, message: Any) -> None:
        """Write (size,) `signals` into an empty `message`. The caller sets the stamp."""

    def check_sample(self, sample: SignalSample, topic: str) -> Fault | None:
        """Return a fault if `sample`, which was received on `topic`, cannot be used."""
        for signal_name, signal in sample.signals.items():
            if not np.isfinite(signal).all():
                return Fault(FaultCode.SIGNAL_INVALID, f"{signal_name} on {topic} is not finite")
        return None

    def interpolate_signals(self, stamps: Array, signals: Signals, times: Array) -> Signals:
        """Resample (N, size) `signals` from (N,) `stamps` to `times`, holding the end values."""
        return {
            name: np.column_stack([np.interp(times, stamps, column) for column in signal.T])
            for name, signal in signals.items()
        }

    def compute_episode_transform(self, initial_signals: Signals) -> Array | None:
        """Return the (4, 4) world-to-episode transform, or None if the source defines no frame.

        Args:
            initial_signals: the source's (size,) signals at the start of the episode.
        """
        return None

    def transform_signals(self, signals: Signals, transform: Array) -> Signals:
        """Apply a (4, 4) `transform` to the (..., size) `signals` that are in the world frame."""
        return signals

    def format_columns(self, trajectory: Trajectory) -> dict[str, Array]:
        """Return the source's (steps + 1,) CSV columns for one episode, omitting absent signals."""
        columns: dict[str, Array] = {}
        for signal_name, column_names in self.column_names.items():
            if signal_name in trajectory.signals:
                columns.update(zip(column_names, trajectory.signals[signal_name].T, strict=True))
        return columns

    def parse_columns(self, columns: Mapping[str, Array]) -> Signals:
        """Return the (rows, size) signals for which `columns` has every (rows,) column."""
        return {
            signal_name: np.column_stack([columns[name] for name in column_names])
            for signal_name, column_names in self.column_names.items()
            if all(name in columns for name in column_names)
        }


def simulate_signals(sources: Iterable[SignalSource], state: SimulatedState) -> dict[str, Array]:
    """Return the (..., size) signals of all `sources`, with the leading axes of `state`."""
    signals: dict[str, Array] = {}
    for source in sources:
        signals.update(source.simulate_signals(state))
    return signals


def read_header_stamp(message: Any) -> float:
    """Return `message.header.stamp` in seconds."""
    stamp = message.header.stamp
    return stamp.sec + 1e-9 * stamp.nanosec


def format_topic_name(name: str, suffix: str) -> str:
    """Return `/NAME/SUFFIX`, with underscores for the characters that ROS names forbid."""
    # A name may not start with a digit either, so an underscore is inserted before one.
    namespace = re.sub("^(?=[0-9])|[^A-Za-z0-9]+", "_", name)
    return f"/{namespace}/{suffix}"
