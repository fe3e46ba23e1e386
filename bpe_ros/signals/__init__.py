"""Signal sources, their buffers, and the construction of a policy's observation."""

from bpe_ros.core.registry import Registry
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.signals.base import SignalSource

SIGNAL_SOURCES: Registry[type[SignalSource]] = Registry(
    {
        "joints": "bpe_ros.signals.joints:JointSource",
        "pose": "bpe_ros.signals.pose:PoseSource",
    }
)


def create_signal_sources(robot: RobotSpec) -> tuple[SignalSource, ...]:
    """Return all sources that `robot` has, in the order of their columns in a recording."""
    sources: list[SignalSource] = []
    for source_class in SIGNAL_SOURCES.values():
        sources.extend(source_class.create_sources(robot))
    return tuple(sources)
