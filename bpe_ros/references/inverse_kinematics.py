"""Damped least-squares inverse kinematics of one link, within the position limits."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.references.config import InverseKinematicsConfig

CONVERGED_STEP_RAD = 1e-8


@dataclass(frozen=True, eq=False)
class PoseErrors:
    """The (poses,) distances in m and angles in rad from the link to its targets."""

    distance: Array
    angle: Array


class InverseKinematics:
    """Solves a batch of poses. Joints are (poses, driven), and targets are (poses, 4, 4).

    The position has priority. The orientation comes as near to its target as it can, and a
    redundant robot moves its joints by as little as it can.
    """

    def __init__(self, robot: CommandedRobot, link: str, config: InverseKinematicsConfig) -> None:
        self._robot = robot
        self._chain = robot.model.find_ancestor_joints(link)[::-1]
        self._config = config

    def solve_poses(self, seeds: Array, targets: Array) -> Array:
        """Return the joint positions that iteration from `seeds` reaches. Check their errors."""
        position = self._iterate_steps(seeds, targets, self._config)
        return self.solve_positions(position, targets)

    def solve_positions(self, seeds: Array, targets: Array) -> Array:
        """Like `solve_poses`, but ignore the orientation."""
        return self._iterate_steps(seeds, targets, replace(self._config, orientation_weight_m=0))

    def approach_poses(self, seeds: Array, targets: Array) -> Array:
        """Like `solve_poses`, but give up the orientation gradually near a singularity."""
        relaxed_config = replace(
            self._config,
            error_damping_m=self._config.relaxed_damping_m,
            max_iteration_count=self._config.relaxed_iteration_count,
        )
        position = self._iterate_steps(
            self.solve_positions(seeds, targets), targets, relaxed_config
        )
        return self.solve_positions(position, targets)

    def compute_errors(self, position: Array, targets: Array) -> PoseErrors:
        twist, _ = self._linearize_error(position, targets)
        return PoseErrors(
            distance=np.linalg.norm(twist[:, :3], axis=1),
            angle=np.linalg.norm(twist[:, 3:], axis=1),
        )

    def _iterate_steps(
        self, seeds: Array, targets: Array, config: InverseKinematicsConfig
    ) -> Array:
        limits = self._robot.driven_limits
        row_weights = np.repeat([1, config.orientation_weight_m], 3)
        position = seeds.clip(limits.lower, limits.upper)
        indices = np.arange(len(position))
        for _ in range(config.max_iteration_count):
            twist, jacobian = self._linearize_error(position[indices], targets[indices])
            jacobian *= row_weights[:, None] * limits.unit_scale
            angle = np.linalg.norm(twist[:, 3:], axis=1)
            damping = config.damping_m**2 + config.error_damping_m**2 * angle
            step = self._compute_step(position[indices], row_weights * twist, jacobian, damping)
            step_size = abs(step).max(axis=1)
            step *= config.max_step_rad / np.maximum(step_size, config.max_step_rad)[:, None]
            new_position = position[indices] + step * limits.unit_scale
            position[indices] = new_position.clip(limits.lower, limits.upper)
            indices = indices[step_size > CONVERGED_STEP_RAD]
            if not len(indices):
                break
        return position

    def _compute_step(
        self, position: Array, error: Array, jacobian: Array, damping: Array
    ) -> Array:
        """Return the least-norm step in rad, in which a joint that nears a limit moves less."""
        limits = self._robot.driven_limits

        def solve_weighted(weighted_jacobian: Array) -> Array:
            transpose = weighted_jacobian.swapaxes(1, 2)
            normal_matrix = jacobian @ transpose + damping[:, None, None] * np.eye(6)
            return (transpose @ np.linalg.solve(normal_matrix, error[..., None]))[..., 0]

        step = solve_weighted(jacobian)
        margin = np.where(step > 0, limits.upper - position, position - limits.lower)
        weights = np.minimum(margin / (self._config.limit_margin_rad * limits.unit_scale), 1)
        if weights.min() < 1:
            step = solve_weighted(jacobian * (weights * (2 - weights))[:, None])
        return step

    def _linearize_error(self, driven_position: Array, targets: Array) -> tuple[Array, Array]:
        """Return the (poses, 6) twists to the targets, and the (poses, 6, driven) Jacobians."""
        robot = self._robot
        position = robot.append_passive_positions(driven_position)
        transform = np.tile(np.eye(4), (len(position), 1, 1))
        # These are the velocities of the point at the origin, until the link's position is known.
        jacobian = np.zeros((len(position), 6, robot.joint_count))
        for joint in self._chain:
            coupling = robot.model.couplings.get(joint.name)
            if coupling is None:
                transform = transform @ joint.origin
                continue
            joint_position = coupling.ratio * position[:, coupling.index] + coupling.offset
            transform = transform @ joint.compute_transform(joint_position)
            axis = coupling.ratio * transform[:, :3, :3] @ joint.axis
            if joint.is_prismatic:
                jacobian[:, :3, coupling.index] += axis
            else:
                jacobian[:, :3, coupling.index] += _cross(transform[:, :3, 3], axis)
                jacobian[:, 3:, coupling.index] += axis
        jacobian[:, :3] += _cross(jacobian[:, 3:], transform[:, :3, 3:])
        rotation = targets[:, :3, :3] @ transform[:, :3, :3].swapaxes(1, 2)
        translation = targets[:, :3, 3] - transform[:, :3, 3]
        twist = np.hstack([translation, Rotation.from_matrix(rotation).as_rotvec()])
        return twist, jacobian[..., : robot.driven_count]


def _cross(left: Array, right: Array) -> Array:
    """Return the cross product along axis 1. For small batches `np.cross` is much slower."""
    return left[:, [1, 2, 0]] * right[:, [2, 0, 1]] - left[:, [2, 0, 1]] * right[:, [1, 2, 0]]
