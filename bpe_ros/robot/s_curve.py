"""S-curves: motions from rest to rest whose acceleration is continuous."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from bpe_ros.core.arrays import Array

MIN_JERK_WIDTHS = (0.5, 0.25, 0.25)  # of the motion with the lowest possible peak jerk


def compute_s_curve(phase: Array, widths: Sequence[float], derivative_order: int = 0) -> Array:
    """Return a piecewise cubic that goes from 0 to 1 as `phase` does, or one of its derivatives.

    Args:
        widths: the widths of three moving averages that smooth a unit step. Their sum is 1. If
            each is at least the sum of those after it, the peak velocity, acceleration and jerk
            are the reciprocals of their cumulative products.
        derivative_order: 0, 1 or 2.
    """
    power = len(widths) - derivative_order
    curve = np.zeros_like(phase)
    for is_shifted in itertools.product((0, 1), repeat=len(widths)):
        elapsed_phase = np.maximum(phase - np.dot(is_shifted, widths), 0)
        curve += (-1) ** sum(is_shifted) * elapsed_phase**power
    curve /= math.factorial(power) * math.prod(widths)
    final_value = 0.0 if derivative_order else 1.0
    return np.where(phase < 1, curve, final_value)  # without a rounding error at the end
