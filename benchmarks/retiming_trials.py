"""The inputs of the retiming benchmark, and its baseline TOPP-RA."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import toppra
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d
from toppra.constraint import (
    DiscretizationType,
    JointAccelerationConstraint,
    JointVelocityConstraint,
    LinearConstraint,
    canlinear_colloc_to_interpolate,
)

from benchmarks.arm_system import ArmSystem
from bpe_ros.core.arrays import Array
from bpe_ros.robot.dynamics import DynamicsParameters, combine_inertials, scale_inertial
from bpe_ros.robot.rigid_body import RigidBodyDynamics
from bpe_ros.robot.spec import RobotSpec

WAYPOINT_COUNT = 4
WAYPOINT_RANGE_RAD = 0.8
LIMIT_MARGIN_RAD = 0.2
EXCITATION_DURATION_S = 8.0
EXCITATION_AMPLITUDE_RAD = 0.2
EXCITATION_FREQUENCIES_HZ = (0.2, 0.45, 0.8)
FILTER_SIGMA_STEPS = 3
MIN_SPEED_RAD_S = 0.1  # at a lower speed, static friction makes the effort indeterminate
PAYLOAD_OFFSETS_M = np.vstack([np.zeros(3), 0.1 * np.eye(3)])
MASS_PRIOR_WEIGHT = 0.5
FITTED_JOINT_FIELDS = ("damping", "friction", "armature")
GRID_POINT_COUNT = 1001
MAX_VISCOUS_ITERATION_COUNT = 5
VISCOUS_TOLERANCE = 0.01


def sample_path(robot: RobotSpec, rng: np.random.Generator) -> CubicSpline:
    """Return a spline on [0, 1] from home through random waypoints, away from every limit."""
    limits = robot.limits
    phase = np.linspace(0, 1, GRID_POINT_COUNT)
    while True:
        offsets = rng.uniform(-1, 1, (WAYPOINT_COUNT, robot.joint_count))
        offsets[0] = 0
        waypoints = robot.home + WAYPOINT_RANGE_RAD * offsets
        path = CubicSpline(np.linspace(0, 1, WAYPOINT_COUNT), waypoints, bc_type="natural")
        position = path(phase)
        margins = np.minimum(position - limits.lower, limits.upper - position)
        if margins.min() > LIMIT_MARGIN_RAD and robot.scene.check_collision(position) is None:
            return path


def fit_dynamics(system: ArmSystem, rng: np.random.Generator) -> DynamicsParameters:
    """Fit link masses, a payload, friction and armature to one episode, by least squares."""
    robot = system.task.robot
    period = robot.control_period
    time = np.arange(0, EXCITATION_DURATION_S + period / 2, period)[:, None]
    phases = rng.uniform(0, 2 * np.pi, (len(EXCITATION_FREQUENCIES_HZ), robot.joint_count))
    waves = sum(
        np.sin(2 * np.pi * frequency * time + phase)
        for frequency, phase in zip(EXCITATION_FREQUENCIES_HZ, phases, strict=True)
    )
    window = np.sin(np.pi * time / EXCITATION_DURATION_S) ** 2
    episode = system.follow_path(robot.home + EXCITATION_AMPLITUDE_RAD * window * waves)
    position = gaussian_filter1d(episode.position[1:], FILTER_SIGMA_STEPS, axis=0)
    effort = gaussian_filter1d(episode.effort, FILTER_SIGMA_STEPS, axis=0)
    velocity = np.gradient(position, period, axis=0)
    acceleration = np.gradient(velocity, period, axis=0)
    weights = (abs(velocity) > MIN_SPEED_RAD_S) / robot.limits.effort

    def compute_weighted_efforts(parameters: Array) -> Array:
        dynamics = RigidBodyDynamics(
            robot.model.tree, _create_dynamics(robot, parameters), robot.gravity
        )
        return (
            weights * dynamics.compute_inverse_dynamics(position, velocity, acceleration)
        ).ravel()

    parameter_count = robot.joint_count * (1 + len(FITTED_JOINT_FIELDS)) + len(PAYLOAD_OFFSETS_M)
    baseline = compute_weighted_efforts(np.zeros(parameter_count))
    columns = [compute_weighted_efforts(row) - baseline for row in np.eye(parameter_count)]
    prior_rows = MASS_PRIOR_WEIGHT * np.eye(robot.joint_count, parameter_count)
    targets = np.append((weights * effort).ravel() - baseline, np.zeros(robot.joint_count))
    parameters = np.linalg.lstsq(np.vstack([np.transpose(columns), prior_rows]), targets)[0]
    return _create_dynamics(robot, parameters)


def _create_dynamics(robot: RobotSpec, parameters: Array) -> DynamicsParameters:
    """The efforts are linear in `parameters`: mass changes, joint terms, and point masses."""
    urdf_dynamics = robot.model.tree.urdf_dynamics
    mass_changes, *joint_terms = parameters[: -len(PAYLOAD_OFFSETS_M)].reshape(
        -1, robot.joint_count
    )
    inertial = scale_inertial(urdf_dynamics.inertial, 1 + mass_changes)
    point_masses = np.column_stack([parameters[-len(PAYLOAD_OFFSETS_M) :], PAYLOAD_OFFSETS_M])
    inertial[-1] = combine_inertials([inertial[-1], *np.pad(point_masses, ((0, 0), (0, 6)))])
    joint_values = dict(zip(FITTED_JOINT_FIELDS, joint_terms, strict=True))
    return replace(urdf_dynamics, inertial=inertial, **joint_values)


class _EffortConstraint(LinearConstraint):
    """The effort limits. TOPP-RA has no viscous term, so friction is taken at `path_speed`."""

    def __init__(self, robot: RobotSpec, dynamics: DynamicsParameters, path_speed: Array) -> None:
        super().__init__()
        self.dof = robot.joint_count
        self.identical = True
        self.set_discretization_type(DiscretizationType.Interpolation)
        self._limit = robot.limits.effort
        self._dynamics = RigidBodyDynamics(robot.model.tree, dynamics, robot.gravity)
        self._path_speed = path_speed

    def compute_constraint_params(self, path: toppra.SplineInterpolator, grid: Array) -> tuple:
        dynamics = self._dynamics
        position, tangent, curvature = (path(grid, order) for order in range(3))
        gravity = dynamics.compute_gravity_torque(position)
        linear_term = dynamics.compute_inverse_dynamics(position, 0 * tangent, tangent) - gravity
        quadratic_term = dynamics.compute_inverse_dynamics(position, tangent, curvature) - gravity
        quadratic_term -= dynamics.compute_friction_torque(tangent)
        friction = dynamics.compute_friction_torque(tangent * self._path_speed[:, None])
        signs = np.vstack([np.eye(self.dof), -np.eye(self.dof)])
        terms = (linear_term, quadratic_term, gravity + friction)
        return canlinear_colloc_to_interpolate(
            *terms, signs, np.tile(self._limit, 2), None, None, grid, identical=True
        )


def compute_toppra_duration(
    path: CubicSpline, robot: RobotSpec, all_dynamics: Sequence[DynamicsParameters]
) -> float:
    """Return TOPP-RA's seconds for `path`, with the full effort limits under each dynamics."""
    limits = robot.limits
    grid = np.linspace(0, 1, GRID_POINT_COUNT)
    interpolator = toppra.SplineInterpolator(path.x, path(path.x), bc_type="natural")
    is_limited = np.isfinite(limits.acceleration)
    acceleration = np.where(is_limited, limits.acceleration, limits.default_acceleration)
    constraints = [
        JointVelocityConstraint(limits.speed.copy()),
        JointAccelerationConstraint(acceleration),
    ]
    path_speed = np.zeros_like(grid)
    for _ in range(MAX_VISCOUS_ITERATION_COUNT):
        previous_speed = path_speed
        efforts = [_EffortConstraint(robot, dynamics, path_speed) for dynamics in all_dynamics]
        solver = toppra.algorithm.TOPPRA([*constraints, *efforts], interpolator, gridpoints=grid)
        _, path_speed, _ = solver.compute_parameterization(0, 0)
        if np.allclose(path_speed, previous_speed, rtol=VISCOUS_TOLERANCE):
            break
    return float(np.sum(2 * np.diff(grid) / (path_speed[1:] + path_speed[:-1])))
