"""A continuous path, as a function of the time in the file that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PPoly

from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault
from bpe_ros.references.errors import InfeasibleTrajectoryError


@dataclass(frozen=True, eq=False, kw_only=True)
class Curve:
    """A piecewise polynomial. For a file without times, the parameter is the path's length.

    Attributes:
        spline: gives (..., coordinates) positions at (...) parameters.
        stops: the increasing parameters at which the robot must rest: the ends, and any corners.
        point_parameters: the parameter of each of the file's points.
        has_time: whether the parameter is the file's time, in s.
        is_polyline: whether straight lines join a few waypoints.
        noise: the standard deviation of the noise that was removed, in rad.
        notes: a sentence for the user about each change to the file's contents.
    """

    spline: PPoly
    stops: Array
    point_parameters: Array
    has_time: bool
    is_polyline: bool = False
    noise: float = 0.0
    notes: tuple[str, ...] = ()

    def subdivide_knots(self, division_count: int, min_count: int = 0) -> Array:
        """Return parameters that divide each polynomial evenly, at least `min_count` in all."""
        knots = self.spline.x
        interval_count = len(knots) - 1
        division_count = max(division_count, -(-min_count // interval_count))
        indices = np.arange(interval_count * division_count + 1) / division_count
        return np.interp(indices, np.arange(len(knots)), knots)

    def create_error(
        self, fault: Fault, parameter: float, advice: str = ""
    ) -> InfeasibleTrajectoryError:
        """Return the error for a `fault` at `parameter`, which names the file's time or point."""
        if self.has_time:
            location = f"at {parameter:.2f} s"
        else:
            location = f"near its point {abs(self.point_parameters - parameter).argmin() + 1}"
        message = f"the trajectory cannot be followed {location}: {fault}"
        if advice:
            message += f"; {advice}"
        time = float(parameter) if self.has_time else None
        return InfeasibleTrajectoryError(Fault(fault.code, message), time)


def concatenate_splines(splines: Sequence[PPoly]) -> PPoly:
    """Join cubic splines, each of which starts at the parameter at which the previous one ends."""
    knots = np.concatenate([splines[0].x[:1], *(spline.x[1:] for spline in splines)])
    return PPoly(np.concatenate([spline.c for spline in splines], axis=1), knots)
