"""The error for a well-formed trajectory that the robot cannot follow."""

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault


class InfeasibleTrajectoryError(BpeError):
    """A trajectory is out of reach, exceeds a limit or collides.

    Attributes:
        time: the file's time at which `fault` first occurs, in s. It is None for a file without
            times.
    """

    def __init__(self, fault: Fault, time: float | None = None) -> None:
        super().__init__(fault)
        self.fault = fault
        self.time = time
