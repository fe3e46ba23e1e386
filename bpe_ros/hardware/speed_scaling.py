"""Estimates the speed at which a controller ran a trajectory, from the measured positions."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_banded
from scipy.optimize import least_squares

from bpe_ros.core.arrays import Array
from bpe_ros.robot.joint_trajectory import JointTrajectory

# Each model's parameter vector has the servo's lag and delay, followed by its other parameters.
LAG_INDEX = 0
DELAY_INDEX = 1
SERVO_PARAMETER_COUNT = 2


@dataclass(frozen=True)
class SpeedScalingConfig:
    """Parameters of the servo models, and the thresholds for a significant time loss.

    The time loss is the growth of the robot's delay behind its trajectory.

    Attributes:
        sample_count: the number of times at which a model is compared with the measurements.
        interval_count: the number of intervals of the piecewise-linear time loss.
        min_travel_rad: the minimum path length from which a speed is estimated.
        timed_travel_fractions: the fractions of the path length between which durations are taken.
        min_time_loss_s: the time loss below which it is attributed to noise.
        min_time_loss_fraction: the noise threshold as a fraction of the planned duration.
        max_cost_ratio: the maximum ratio of the time-loss model's cost to any other model's cost.
        min_deadband_rad, max_deadband_rad: the range of the error that static friction causes.
        initial_servo_s, min_servo_s, max_servo_s: the initial guess and the bounds of the servo's
            (lag, delay).
        min_loss_rate, max_loss_rate: the range of the initial guesses for the time loss, in s/s.
        initial_guess_count: the number of initial guesses in that range.
        parameter_scale, max_evaluation_count: `x_scale` and `max_nfev` of `least_squares`.
        regression_cutoff: the relative singular value below which regressors are dependent.
    """

    sample_count: int = 200
    interval_count: int = 5
    min_travel_rad: float = 1e-3
    timed_travel_fractions: tuple[float, float] = (0.05, 0.95)
    min_time_loss_s: float = 0.015
    min_time_loss_fraction: float = 0.015
    max_cost_ratio: float = 0.3
    min_deadband_rad: float = 0.005
    max_deadband_rad: float = 0.5
    initial_servo_s: tuple[float, float] = (0.02, 0.02)
    min_servo_s: tuple[float, float] = (1e-4, -0.1)
    max_servo_s: tuple[float, float] = (0.5, 2.0)
    min_loss_rate: float = 0.01
    max_loss_rate: float = 0.95
    initial_guess_count: int = 20
    parameter_scale: float = 0.1
    max_evaluation_count: int = 30
    regression_cutoff: float = 1e-6


DEFAULT_SPEED_SCALING_CONFIG = SpeedScalingConfig()


@dataclass(frozen=True, eq=False)
class _ModelFit:
    parameters: Array
    cost: float


def estimate_speed_fraction(
    trajectory: JointTrajectory,
    gravity_torque: Array,
    time: Array,
    position: Array,
    unit_scale: Array,
    config: SpeedScalingConfig = DEFAULT_SPEED_SCALING_CONFIG,
) -> float:
    """Return the fraction of the planned speed at which the robot followed `trajectory`.

    Speed scaling and pauses reduce the fraction. A servo's delay, lag, sag and friction do not.

    Args:
        gravity_torque: (points, joints) the gravity torque at each point of `trajectory`.
        time: (samples,) seconds since the trajectory's start.
        position: (samples, joints) measured positions.
        unit_scale: (joints,) the distance that counts as one radian.
    """
    trajectory = replace(trajectory, position=trajectory.position / unit_scale)
    travel = np.append(0, np.cumsum(abs(np.diff(trajectory.position, axis=0)).max(axis=1)))
    if travel[-1] < config.min_travel_rad:
        return 1.0
    model = _ServoModel(trajectory, gravity_torque, time, position / unit_scale, config)
    constant_delay_fit = model.fit_constant_delay()
    servo_parameters = constant_delay_fit.parameters
    time_loss_fits = [model.fit_time_loss(servo_parameters, np.zeros_like(unit_scale))]
    if model.end_error.max() > config.min_deadband_rad:  # friction stops a joint one deadband short
        time_loss_fits.append(model.fit_time_loss(servo_parameters, model.end_error))
    best_fit = min(time_loss_fits, key=lambda fit: fit.cost)

    timed_travel = np.multiply(config.timed_travel_fractions, travel[-1])
    planned_interval = np.interp(timed_travel, travel, trajectory.time)
    planned_duration = np.ptp(planned_interval)
    phase = np.maximum.accumulate(model.compute_phase(best_fit.parameters))
    duration = np.ptp(np.interp(planned_interval, phase, model.time))
    min_time_loss = max(config.min_time_loss_s, config.min_time_loss_fraction * planned_duration)
    if (
        duration - planned_duration > min_time_loss
        and best_fit.cost < config.max_cost_ratio * constant_delay_fit.cost
        and best_fit.cost < config.max_cost_ratio * model.fit_friction(servo_parameters).cost
    ):
        return float(planned_duration / duration)
    return 1.0


class _ServoModel:
    """Least-squares models of the measured positions.

    Attributes:
        time: (sample_count,) seconds at which the models are compared with the measurements.
        end_error: (joints,) distances from the last measurement to the end of the trajectory.
    """

    def __init__(
        self,
        trajectory: JointTrajectory,
        gravity_torque: Array,
        time: Array,
        position: Array,
        config: SpeedScalingConfig,
    ) -> None:
        self.time = np.linspace(0, time[-1], config.sample_count)
        self._config = config
        self._knots = np.linspace(0, time[-1], config.interval_count + 1)
        self._trajectory = trajectory
        self._torque_trajectory = replace(trajectory, position=gravity_torque)
        self._measured = np.column_stack(
            [np.interp(self.time, time, column) for column in position.T]
        )
        self.end_error = abs(self._measured[-1] - trajectory.position[-1])

    def fit_constant_delay(self) -> _ModelFit:
        """Fit the lag and delay of a controller that kept its speed."""

        def compute_residuals(parameters: Array) -> Array:
            phase = self.time - parameters[DELAY_INDEX]
            return self._compute_residuals(parameters[LAG_INDEX], phase, np.zeros(1))

        initial_guess = np.array(self._config.initial_servo_s)
        return self._fit_parameters(compute_residuals, initial_guess, upper_bound=0)

    def compute_phase(self, parameters: Array) -> Array:
        """Return the trajectory's time at each sample, for the parameters of `fit_time_loss`."""
        return self.time - np.interp(self.time, self._knots, np.cumsum(parameters[DELAY_INDEX:]))

    def fit_time_loss(self, servo_parameters: Array, deadband: Array) -> _ModelFit:
        """Fit a delay that may grow in each interval. `servo_parameters` is an initial guess."""

        def compute_residuals(parameters: Array) -> Array:
            phase = self.compute_phase(parameters)
            return self._compute_residuals(parameters[LAG_INDEX], phase, deadband)

        config = self._config
        intervals = np.diff(self._knots)
        rates = np.linspace(config.min_loss_rate, config.max_loss_rate, config.initial_guess_count)
        guesses = [np.append(config.initial_servo_s, rate * intervals) for rate in rates]
        guesses.append(np.append(servo_parameters, config.min_loss_rate * intervals))
        initial_guess = min(guesses, key=lambda guess: float((compute_residuals(guess) ** 2).sum()))
        return self._fit_parameters(compute_residuals, initial_guess, intervals[0])

    def fit_friction(self, servo_parameters: Array) -> _ModelFit:
        """Fit a model in which each joint sticks until its error exceeds a deadband."""

        def compute_residuals(parameters: Array) -> Array:
            phase = self.time - parameters[DELAY_INDEX]
            deadband = parameters[SERVO_PARAMETER_COUNT:]
            return self._compute_residuals(parameters[LAG_INDEX], phase, deadband)

        config = self._config
        deadband = self.end_error.clip(config.min_deadband_rad, config.max_deadband_rad)
        initial_guess = np.append(servo_parameters, deadband)
        return self._fit_parameters(compute_residuals, initial_guess, config.max_deadband_rad)

    def _compute_residuals(self, lag: float, phase: Array, deadband: Array) -> Array:
        """Return the residuals that no offset, gain error or sag of each joint explains."""
        reference = self._trajectory.interpolate_position(phase)
        if deadband.any():  # a joint moves only to stay within `deadband` of its reference
            position = self._measured[0]
            for row in reference:
                position = np.minimum(np.maximum(position, row - deadband), row + deadband)
                row[:] = position
        decay = np.exp(-self.time[1] / lag)  # of a first-order lag over one sample interval
        predicted = _apply_lag(reference - reference[0], decay).T
        torque = self._torque_trajectory.interpolate_position(phase).T
        regressors = np.stack([np.ones_like(torque), predicted, torque], axis=-1)
        measured = self._measured.T[..., None]
        coefficients = np.linalg.pinv(regressors, self._config.regression_cutoff) @ measured
        return (measured - regressors @ coefficients).ravel()

    def _fit_parameters(
        self, compute_residuals: Callable[[Array], Array], initial_guess: Array, upper_bound: float
    ) -> _ModelFit:
        """Minimize the residuals. Parameters after the lag and delay lie in [0, `upper_bound`]."""
        config = self._config
        extra_count = len(initial_guess) - SERVO_PARAMETER_COUNT
        lower = np.append(config.min_servo_s, np.zeros(extra_count))
        upper = np.append(config.max_servo_s, np.full(extra_count, upper_bound))
        optimum = least_squares(
            compute_residuals,
            initial_guess,
            bounds=(lower, upper),
            x_scale=config.parameter_scale,
            max_nfev=config.max_evaluation_count,
        )
        return _ModelFit(parameters=optimum.x, cost=optimum.cost)


def _apply_lag(samples: Array, decay: float) -> Array:
    """Solve y[k] - `decay` y[k - 1] = (1 - `decay`) x[k] for (samples, joints) x, from y[-1] = 0.

    `scipy.signal.lfilter` is equivalent, but its import delays a node's start by half a second.
    """
    diagonals = np.repeat([[1.0], [-decay]], len(samples), axis=1)
    return solve_banded((1, 0), diagonals, (1 - decay) * samples, check_finite=False)
