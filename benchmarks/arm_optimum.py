"""The arm's minimum cost, from its equations. Only benchmarks and tests may use it."""

import numpy as np
from scipy.optimize import least_squares

from bpe_ros.core.arrays import Array
from bpe_ros.tasks.arm import (
    FINAL_POSITION_WEIGHT,
    FINAL_VELOCITY_WEIGHT,
    VIA_POINT_STEP,
    VIA_POINT_WEIGHT,
    ArmTask,
)

INITIAL_GUESS_COUNT = 6


def compute_optimal_cost(task: ArmTask) -> float:
    """Return the minimum over all parameters, with exact tracking and no noise.

    A joint's cost is quadratic in its parameters, and therefore in its angle at the via point's
    time. That leaves one unknown per joint, which least squares finds from several initial guesses.
    """
    residuals, via_angles = _compute_basis_responses(task)
    residual_jacobian = residuals[1:] - residuals[0]
    angle_gradient = via_angles[1:] - via_angles[0]
    pseudoinverse = np.linalg.pinv(residual_jacobian.T)

    # The optimum without a via point, and the cost of deviating from its angle.
    unconstrained_parameters = -pseudoinverse @ residuals[0]
    unconstrained_cost = np.sum((residuals[0] + unconstrained_parameters @ residual_jacobian) ** 2)
    unconstrained_angle = via_angles[0] + unconstrained_parameters @ angle_gradient
    angle_weights = np.sqrt(task.joint_weights) / np.linalg.norm(angle_gradient @ pseudoinverse)

    def compute_residuals(angles: Array) -> Array:
        angle_residuals = angle_weights * (angles - unconstrained_angle)
        tip_error = task.compute_link_endpoints(angles)[-1] - task.settings.via_point
        return np.concatenate([angle_residuals, VIA_POINT_WEIGHT**0.5 * tip_error])

    joint_count = task.robot.joint_count
    rng = np.random.default_rng(0)
    offsets = rng.normal(0, 2 / joint_count, (INITIAL_GUESS_COUNT, joint_count))
    fits = [least_squares(compute_residuals, unconstrained_angle + offset) for offset in offsets]
    # SciPy's cost is half of the sum of squares.
    return float(unconstrained_cost + 2 * min(fit.cost for fit in fits))


def _compute_basis_responses(task: ArmTask) -> tuple[Array, Array]:
    """Return one joint's cost residuals, and its angle at the via point's time.

    Row 0 of each array is for zero parameters, and row i is for the i-th unit vector.
    """
    policy = task.create_policy()
    joint_parameters = np.vstack([np.zeros(policy.kernel_count), np.eye(policy.kernel_count)])
    candidates = np.tile(joint_parameters, task.robot.joint_count)
    motion = policy.bind_parameters(candidates[:, None])
    position = motion.position[..., 0]
    velocity = motion.velocity[..., 0]
    residuals = [np.diff(velocity) / task.robot.control_period]
    if task.settings.end_cost:
        residuals.append(FINAL_POSITION_WEIGHT**0.5 * (position[:, -1:] - task.goal.position[0]))
        residuals.append(FINAL_VELOCITY_WEIGHT**0.5 * velocity[:, -1:])
    return np.hstack(residuals), position[:, VIA_POINT_STEP]
