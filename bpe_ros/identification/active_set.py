"""The subproblem of an active-set Newton step, for the torque regression and the shooting fit."""

import numpy as np

from bpe_ros.core.arrays import Array, Mask


def solve_free_step(gradient: Array, hessian: Array, step: Array, is_free: Mask) -> Array:
    """Return the `step[is_free]` that minimizes a quadratic, with `step[~is_free]` fixed.

    Args:
        gradient: (n,) the gradient of the quadratic at a zero step.
        hessian: (n, n) the Hessian of the quadratic.
        step: (n,) the current step, of which only the fixed elements are read.
        is_free: (n,) whether each element of the step is solved for.
    """
    free_gradient = gradient[is_free] + hessian[np.ix_(is_free, ~is_free)] @ step[~is_free]
    return -np.linalg.solve(hessian[np.ix_(is_free, is_free)], free_gradient)
