"""Finds the command within a robot's limits that is nearest to a desired command."""

import math

import clarabel
import numpy as np
from scipy import sparse

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.policies.dmp import compute_smoothstep
from bpe_ros.training.tracking.config import ProjectionConfig

PADDING_COUNT = 2  # the samples at rest before and after a path, for its third difference


def find_feasible_command(
    robot: CommandedRobot, feasible_path: Array, desired_path: Array, config: ProjectionConfig
) -> Array | None:
    """Return a path near `desired_path` that passes the safety monitor's check, or None.

    The step from `feasible_path` is shortened where it collides, and is then projected onto the
    limits, so that one critical instant does not prevent the correction of the others. Only if
    that fails is the whole step shortened.

    Args:
        feasible_path, desired_path: (samples, driven) positions, which start at home.
    """
    if robot.check_path(desired_path) is None:
        return desired_path
    step = desired_path - feasible_path
    fractions = _find_collision_free_fractions(robot, feasible_path, step, config)
    projected_path = _project_onto_limits(robot, desired_path - (1 - fractions) * step, config)
    for fraction in config.backtracking_fractions:
        path = feasible_path + fraction * (projected_path - feasible_path)
        if robot.check_path(path) is None:
            return path
    return None


def _find_collision_free_fractions(
    robot: CommandedRobot, path: Array, step: Array, config: ProjectionConfig
) -> Array:
    """Return smooth (samples, 1) fractions of `step` that can be added to `path`."""

    def find_window_fraction(window: slice) -> float:
        for fraction in config.backtracking_fractions:
            position = robot.append_passive_positions(path[window] + fraction * step[window])
            if robot.scene.check_planned_path(position, start=robot.home) is None:
                return fraction
        return 0.0

    window_length = math.ceil(config.collision_window_s / robot.control_period)
    first_indices = range(0, len(path), window_length)
    window_fractions = [
        find_window_fraction(slice(index, index + window_length + 1)) for index in first_indices
    ]
    padded_fractions = np.pad(window_fractions, 1, "edge")
    boundary_fractions = np.minimum(padded_fractions[:-1], padded_fractions[1:])
    window_indices, offsets = np.divmod(np.arange(len(path)), window_length)
    changes = np.diff(boundary_fractions)[window_indices]
    blend = compute_smoothstep(offsets / window_length)
    return (boundary_fractions[window_indices] + blend * changes)[:, None]


def _project_onto_limits(robot: CommandedRobot, path: Array, config: ProjectionConfig) -> Array:
    """Solve a quadratic program for the change to `path`. Its efforts are linearized."""
    limits = robot.driven_limits
    period = robot.control_period
    sample_count, driven_count = path.shape
    derivatives = [_create_derivative(path.shape, order, period) for order in (1, 2, 3)]
    velocity_matrix, acceleration_matrix, jerk_matrix = derivatives
    constraints = _InequalitySet(config.usable_fraction)
    constraints.add_range(sparse.eye_array(path.size), path, limits.lower, limits.upper)
    for matrix, limit in (
        (velocity_matrix, limits.speed),
        (acceleration_matrix, limits.acceleration),
        (jerk_matrix, limits.jerk),
    ):
        constraints.add_magnitude(matrix, (matrix @ path.ravel()).reshape(-1, driven_count), limit)
    effort_matrix, efforts = _linearize_efforts(robot, path, acceleration_matrix)
    constraints.add_magnitude(effort_matrix, efforts, limits.effort)

    # The variables are the changes to the moving samples. The last one shifts the final rest too.
    selection = _select_moving_samples(path)
    curvature = acceleration_matrix @ selection / (2 * np.pi * config.cutoff_hz) ** 2
    cost_matrix = selection.T @ selection + curvature.T @ curvature
    constraint_matrix, margins = constraints.stack_rows()
    solver_settings = clarabel.DefaultSettings()
    solver_settings.verbose = False
    solver_settings.max_threads = 1
    solver = clarabel.DefaultSolver(
        sparse.csc_matrix(sparse.triu(cost_matrix)),
        np.zeros(selection.shape[1]),
        sparse.csc_matrix(constraint_matrix @ selection),
        margins,
        [clarabel.NonnegativeConeT(len(margins))],
        solver_settings,
    )
    change = selection @ np.array(solver.solve().x)
    return path + change.reshape(sample_count, driven_count)


class _InequalitySet:
    """Linear constraints `matrix @ change <= margins` on the change to a path."""

    def __init__(self, usable_fraction: float) -> None:
        self._usable_fraction = usable_fraction
        self._matrices: list[sparse.csr_array] = []
        self._margins: list[Array] = []

    def add_range(self, matrix: sparse.sparray, values: Array, lower: Array, upper: Array) -> None:
        """Keep the (rows, driven) `values`, which change by `matrix @ change`, within bounds."""
        for sign, bound in ((1, upper), (-1, lower)):
            margins = (sign * (bound - values)).ravel()
            is_bounded = np.isfinite(margins)
            self._matrices.append(sign * sparse.csr_array(matrix)[is_bounded])
            self._margins.append(margins[is_bounded])

    def add_magnitude(self, matrix: sparse.sparray, values: Array, limit: Array) -> None:
        """Keep the magnitude of `values` within the usable fraction of the (driven,) `limit`."""
        bound = self._usable_fraction * limit
        self.add_range(matrix, values, -bound, bound)

    def stack_rows(self) -> tuple[sparse.csr_array, Array]:
        return sparse.csr_array(sparse.vstack(self._matrices)), np.concatenate(self._margins)


def _create_derivative(shape: tuple[int, ...], order: int, period: float) -> sparse.sparray:
    """Return the finite differences of a flattened path that rests before and after its samples."""
    sample_count, driven_count = shape
    indices = np.arange(-PADDING_COUNT, sample_count + PADDING_COUNT).clip(0, sample_count - 1)
    matrix = sparse.eye_array(sample_count, format="csr")[indices]
    for _ in range(order):
        matrix = (matrix[1:] - matrix[:-1]) / period
    return sparse.csr_array(sparse.kron(matrix, sparse.eye_array(driven_count)))


def _linearize_efforts(
    robot: CommandedRobot, path: Array, acceleration_matrix: sparse.sparray
) -> tuple[sparse.sparray, Array]:
    """Return the derivative of the efforts through the accelerations, and the efforts of `path`."""
    driven_count = robot.driven_count
    acceleration = (acceleration_matrix @ path.ravel()).reshape(-1, driven_count)
    # A trajectory's segment starts halfway between the two samples before its acceleration.
    padded_path = np.pad(path, ((PADDING_COUNT, PADDING_COUNT), (0, 0)), "edge")
    position = (padded_path[:-2] + padded_path[1:-1]) / 2
    velocity = (padded_path[1:-1] - padded_path[:-2]) / robot.control_period
    efforts = robot.compute_driven_efforts(position, velocity, acceleration)
    mass_matrices = robot.rigid_body_dynamics.compute_mass_matrix(
        robot.append_passive_positions(position)
    )
    blocks = mass_matrices[:, :driven_count, :driven_count]
    driven_mass_matrix = sparse.bsr_array(
        (blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))
    )
    return driven_mass_matrix @ acceleration_matrix, efforts


def _select_moving_samples(path: Array) -> sparse.sparray:
    """Return the matrix from the variables to the flattened change, which keeps both rests."""
    sample_count, driven_count = path.shape
    moving_indices = np.flatnonzero(np.diff(path, axis=0).any(axis=1)) + 1
    first_index = moving_indices.min(initial=sample_count - 1)
    last_index = moving_indices.max(initial=first_index)
    rows = np.arange(first_index, sample_count)
    columns = np.minimum(rows, last_index) - first_index
    matrix = sparse.coo_array((np.ones(len(rows)), (rows, columns)))
    return sparse.kron(matrix, sparse.eye_array(driven_count), format="csr")
