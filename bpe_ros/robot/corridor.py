"""The region round a given trajectory within which a learned motion must stay."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.robot.model import RobotModel

# A joint's deviation counts as that of a point at this distance from its axis. This bounds the
# motions that leave the tool's origin in place.
MIN_LEVER_ARM_M = 0.1


@dataclass(frozen=True, eq=False)
class Corridor:
    """At each time, the tool is within `radius_m` of its position in the reference.

    Attributes:
        reference: (steps + 1, joints) the given positions, with the passive joints at home.
    """

    model: RobotModel
    tool_link: str
    reference: Array
    radius_m: float

    def compute_deviation(self, path: Array) -> Array:
        """Return the (..., steps + 1) deviation in m of (..., steps + 1, joints) positions."""
        tool_offset = self._compute_tool_position(path) - self._compute_tool_position(
            self.reference
        )
        joint_offset = abs(path - self.reference) / self.model.limits.unit_scale
        tool_distance = np.linalg.norm(tool_offset, axis=-1)
        return np.maximum(tool_distance, MIN_LEVER_ARM_M * joint_offset.max(axis=-1))

    def check_path(self, path: Array, period: float) -> Fault | None:
        """Return a fault if (steps + 1, joints) positions, `period` s apart, leave the corridor."""
        deviation = self.compute_deviation(path)
        index = deviation.argmax()
        if deviation[index] <= self.radius_m:
            return None
        return Fault(
            FaultCode.CORRIDOR_VIOLATION,
            f"at {index * period:.2f} s the motion is {deviation[index]:.3g} m from the given "
            f"trajectory, and corridor is {self.radius_m:g}",
        )

    def _compute_tool_position(self, position: Array) -> Array:
        return self.model.compute_link_transform(self.tool_link, position)[..., :3, 3]
