"""The simulated double pendulum of the RealAIGym leaderboard. All runs of a batch step together.

A state is a (4, runs) array: the shoulder's and the elbow's angle, and then their velocities.
"""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from benchmarks.realaigym_performance import UPPER_LENGTH_M
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.policies.base import BoundFeedback

PERIOD_S = 0.002
STEP_COUNT = 5000
MAX_TORQUE_NM = 6.0
GRAVITY_M_S2 = 9.81
GEAR_RATIO = 6.0
FRICTION_STEEPNESS_S_RAD = 100.0
DIVERGENCE_SPEED_RAD_S = 1e4  # negative damping would otherwise make the state overflow


@dataclass(frozen=True)
class PlantParameters:
    """The dynamics, in SI units. Each value is a scalar, or (runs,) for a batch.

    Attributes:
        upper_center, lower_center: the distance from a link's joint to its center of mass.
        upper_inertia, lower_inertia: a link's inertia about its joint.
        rotor_inertia: the inertia of each motor, before the gear.
        shoulder_friction, elbow_friction: the factors on the arctangent that models Coulomb
            friction. The torque at speed is pi / 2 times as large.
    """

    upper_mass: float = 0.5234602302310271
    lower_mass: float = 0.6255677234174437
    upper_center: float = 0.2
    lower_center: float = 0.25569305436052964
    upper_inertia: float = 0.031887199591513114
    lower_inertia: float = 0.05086984812807257
    rotor_inertia: float = 0.0
    shoulder_damping: float = 0.0
    elbow_damping: float = 0.0
    shoulder_friction: float = 0.0
    elbow_friction: float = 0.0


@dataclass(frozen=True, eq=False)
class RunConditions:
    """The plant of one run, and its errors.

    Attributes:
        velocity_sigma: the standard deviation of the noise on both measured velocities, in rad/s.
        torque_sigma: the standard deviation of the noise on the motor's torque, in N m.
        responsiveness: the fraction of the difference between the command and the last torque by
            which the torque changes in a step.
        delay_step_count: the age of the measured state.
        disturbance: (steps,) the torque on the driven joint that is added after the torque limit.
    """

    parameters: PlantParameters = PlantParameters()
    velocity_sigma: float = 0.0
    torque_sigma: float = 0.0
    responsiveness: float = 1.0
    delay_step_count: int = 0
    disturbance: Array | None = None


class DoublePendulum:
    """The closed-form dynamics of a batch of plants."""

    def __init__(self, parameters: Sequence[PlantParameters]) -> None:
        plant = PlantParameters(*np.array([astuple(row) for row in parameters]).T)
        geared_inertia = GEAR_RATIO**2 * plant.rotor_inertia
        link_inertia = plant.upper_inertia + plant.lower_inertia
        elbow_mass_inertia = plant.lower_mass * UPPER_LENGTH_M**2
        # The parts of the mass matrix that do not depend on the elbow's angle.
        self._shoulder_inertia = (
            link_inertia + elbow_mass_inertia + geared_inertia + plant.rotor_inertia
        )
        self._cross_inertia = plant.lower_inertia - GEAR_RATIO * plant.rotor_inertia
        self._elbow_inertia = plant.lower_inertia + geared_inertia
        self._coupling = plant.lower_mass * UPPER_LENGTH_M * plant.lower_center
        upper_moment = plant.upper_mass * plant.upper_center + plant.lower_mass * UPPER_LENGTH_M
        self._upper_gravity = GRAVITY_M_S2 * upper_moment
        self._lower_gravity = GRAVITY_M_S2 * plant.lower_mass * plant.lower_center
        self._damping = np.array([plant.shoulder_damping, plant.elbow_damping])
        self._friction = np.array([plant.shoulder_friction, plant.elbow_friction])

    def compute_derivative(self, state: Array, torque: Array) -> Array:
        """Return the time derivative of `state` under the (2, runs) joint `torque`."""
        shoulder, elbow, shoulder_rate, elbow_rate = state
        friction = self._friction * np.arctan(FRICTION_STEEPNESS_S_RAD * state[2:])
        shoulder_torque, elbow_torque = torque - self._damping * state[2:] - friction
        lower_gravity = self._lower_gravity * np.sin(shoulder + elbow)
        coriolis = self._coupling * np.sin(elbow)
        shoulder_torque += coriolis * elbow_rate * (2 * shoulder_rate + elbow_rate)
        shoulder_torque -= self._upper_gravity * np.sin(shoulder) + lower_gravity
        elbow_torque -= coriolis * shoulder_rate**2 + lower_gravity

        coupling = self._coupling * np.cos(elbow)
        shoulder_inertia = self._shoulder_inertia + 2 * coupling
        cross_inertia = self._cross_inertia + coupling
        determinant = shoulder_inertia * self._elbow_inertia - cross_inertia**2
        shoulder_term = self._elbow_inertia * shoulder_torque - cross_inertia * elbow_torque
        elbow_term = shoulder_inertia * elbow_torque - cross_inertia * shoulder_torque
        return np.array(
            [shoulder_rate, elbow_rate, shoulder_term / determinant, elbow_term / determinant]
        )

    def integrate_step(self, state: Array, torque: Array) -> Array:
        """Return the state after one fourth-order Runge-Kutta step of `PERIOD_S`."""
        k1 = self.compute_derivative(state, torque)
        k2 = self.compute_derivative(state + PERIOD_S / 2 * k1, torque)
        k3 = self.compute_derivative(state + PERIOD_S / 2 * k2, torque)
        k4 = self.compute_derivative(state + PERIOD_S * k3, torque)
        return state + PERIOD_S / 6 * (k1 + 2 * (k2 + k3) + k4)


def simulate_runs(
    controller: BoundFeedback,
    driven_index: int,
    runs: Sequence[RunConditions],
    rng: np.random.Generator,
) -> Iterator[tuple[Array, Array]]:
    """Start at rest at angle 0, and yield each step's (runs,) torque and the state after it.

    A run that diverges has a NaN state from then on, and its controller measures zeros.

    Args:
        controller: gets one row for each run, with the driven joint first.
        driven_index: 0 for a pendubot, or 1 for an acrobot.
    """
    plant = DoublePendulum([run.parameters for run in runs])
    velocity_sigma = np.array([[run.velocity_sigma] for run in runs])
    torque_sigma = np.array([run.torque_sigma for run in runs])
    responsiveness = np.array([run.responsiveness for run in runs])
    delay_step_count = np.array([run.delay_step_count for run in runs])
    disturbance = _stack_disturbances(runs)
    run_indices = np.arange(len(runs))
    joint_order = np.array([driven_index, 1 - driven_index])

    state = np.zeros((4, len(runs)))
    state_history = np.zeros((delay_step_count.max() + 1, len(runs), 4))  # a ring buffer
    torque = np.zeros(len(runs))
    joint_torque = np.zeros((2, len(runs)))
    controller.reset()
    for step_index in range(STEP_COUNT):
        state_history[step_index % len(state_history)] = np.where(np.isnan(state), 0, state).T
        history_indices = (step_index - delay_step_count) % len(state_history)
        delayed_state = state_history[history_indices, run_indices]
        velocity_noise = velocity_sigma * rng.standard_normal((len(runs), 2))
        signals = {
            JOINT_POSITION: delayed_state[:, joint_order],
            JOINT_VELOCITY: delayed_state[:, 2 + joint_order] + velocity_noise,
        }
        command = controller.compute_commands(step_index * PERIOD_S, signals)[:, 0]
        torque = torque + responsiveness * (command - torque)
        torque += torque_sigma * rng.standard_normal(len(runs))
        torque = torque.clip(-MAX_TORQUE_NM, MAX_TORQUE_NM) + disturbance[step_index]
        joint_torque[driven_index] = torque
        state = plant.integrate_step(state, joint_torque)
        state[:, abs(state[2:]).max(axis=0) > DIVERGENCE_SPEED_RAD_S] = np.nan
        yield torque, state


def _stack_disturbances(runs: Sequence[RunConditions]) -> Array:
    disturbance = np.zeros((STEP_COUNT, len(runs)))
    for index, run in enumerate(runs):
        if run.disturbance is not None:
            disturbance[:, index] = run.disturbance
    return disturbance
