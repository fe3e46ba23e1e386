"""Elementary functions of `Lanes`, for which the C library has only scalar versions."""

import math

import numpy as np

from bpe_ros.kernels.compilation import compile_inline
from bpe_ros.kernels.lanes import Lanes, broadcast

# Taylor coefficients of sin(x) / x and of cos(x) in x^2, from the highest power.
_SINE_COEFFICIENTS = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(9, -1, -1))
_COSINE_COEFFICIENTS = tuple((-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1))
_TANH_SATURATION = 20.0  # tanh rounds to 1 above this argument


@compile_inline
def compute_cos_sin(angle: Lanes) -> tuple[Lanes, Lanes]:
    """Return the cosine and sine, from the Taylor series of the half angle."""
    half_angle = angle / 2 - math.pi * np.rint(angle * (0.5 / math.pi))
    square = half_angle * half_angle
    cosine = broadcast(0.0)
    sine = broadcast(0.0)
    for coefficient in _COSINE_COEFFICIENTS:
        cosine = cosine * square + coefficient
    for coefficient in _SINE_COEFFICIENTS:
        sine = sine * square + coefficient
    sine = sine * half_angle
    return cosine * cosine - sine * sine, 2.0 * sine * cosine


@compile_inline
def compute_tanh(x: Lanes) -> Lanes:
    """Return tanh(x) within 1e-11: a Padé approximant at x / 8, and three argument doublings."""
    y = np.minimum(np.maximum(x, -_TANH_SATURATION), _TANH_SATURATION) * 0.125
    square = y * y
    # The order of these two assignments decides which product LLVM fuses in the loop.
    denominator = 945.0 + square * (420.0 + 15.0 * square)
    numerator = y * (945.0 + square * (105.0 + square))
    for _ in range(3):
        doubled_numerator = 2.0 * numerator * denominator
        denominator = numerator * numerator + denominator * denominator
        numerator = doubled_numerator
    return numerator / denominator
