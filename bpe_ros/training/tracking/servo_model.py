"""A linear model of one joint's servo, which is fitted to the episodes of a run.

The servo is a delayed PID controller on an inertia, with optional velocity feedforward. Its
position is `G(s) u + D(s) sum(compliance * disturbances)` for the command `u`, where

    G(s) = exp(-s delay) (s (1 + feedforward T s) + integral_rate) / P(s)
    D(s) = s / P(s)
    P(s) = s (s² / w² + T s + 1) + integral_rate

with the natural frequency `w`, and `T = 2 damping_ratio / w`.
"""

import math
from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.optimize import least_squares

from bpe_ros.core.arrays import Array
from bpe_ros.training.tracking.config import ServoFitConfig

Spectrum = NDArray[np.complex128]
MIN_FREQUENCY_HZ = 1e-9  # replaces 0, at which the transfer functions are 0 / 0 without an integral


@dataclass(frozen=True)
class ServoParameters:
    """The parameters of G(s) and D(s). The logarithms are of `w` in rad/s, and of its damping."""

    delay_s: float
    log_natural_frequency: float
    log_damping_ratio: float
    feedforward: float
    integral_rate_hz: float

    def compute_responses(self, s: Spectrum) -> tuple[Spectrum, Spectrum]:
        """Return G(s) and D(s)."""
        natural_frequency = math.exp(self.log_natural_frequency)
        damping_time = 2 * math.exp(self.log_damping_ratio) / natural_frequency
        integral_rate = self.integral_rate_hz
        denominator = s * ((s / natural_frequency) ** 2 + damping_time * s + 1) + integral_rate
        numerator = s * (1 + self.feedforward * damping_time * s) + integral_rate
        return np.exp(-s * self.delay_s) * numerator / denominator, s / denominator


PRIOR_MEAN = ServoParameters(0.02, math.log(30), 0, 0.5, 0.5)
PRIOR_SIGMA = ServoParameters(0.02, 0.7, 0.5, 0.5, 2)
LOWER_BOUNDS = ServoParameters(0, 1, -2, 0, 0)
UPPER_BOUNDS = ServoParameters(0.5, 7, 2, 1, 8)
# A delay and a lack of feedforward both cause lag, so the cost has a minimum for each.
INITIAL_GUESSES = (
    ServoParameters(0.02, math.log(30), 0, 0.05, 0.5),
    ServoParameters(0.02, math.log(30), 0, 0.95, 0.5),
)


class FrequencyGrid:
    """Filters signals of `sample_count` samples, which are in equilibrium before their start.

    Attributes:
        padded_count: the length of the FFT.
        s: (frequencies,) the Laplace variable at each of its frequencies.
    """

    def __init__(self, sample_count: int, period: float, config: ServoFitConfig) -> None:
        self.sample_count = sample_count
        self.period = period
        padding_count = math.ceil(config.settling_time_s / period)
        self.padded_count = fft.next_fast_len(sample_count + padding_count, real=True)
        frequencies = np.maximum(fft.rfftfreq(self.padded_count, period), MIN_FREQUENCY_HZ)
        self.s = 2j * np.pi * frequencies

    def transform_increments(self, signals: Array) -> Spectrum:
        """Return the (..., frequencies) spectra of the increments of (..., samples) `signals`."""
        return fft.rfft(np.diff(signals, prepend=signals[..., :1]), self.padded_count)

    def integrate_increments(self, spectra: Spectrum) -> Array:
        """Invert `transform_increments`, for signals that start at 0."""
        increments = fft.irfft(spectra, self.padded_count)[..., : self.sample_count]
        return np.cumsum(increments, axis=-1)


@dataclass(frozen=True, eq=False)
class ServoModel:
    """A fitted servo.

    Attributes:
        command_response, disturbance_response: (frequencies,) G(s) and D(s) on `grid`.
        compliance: (disturbances,) the static position error per unit of each disturbance.
    """

    grid: FrequencyGrid
    command_response: Spectrum
    disturbance_response: Spectrum
    compliance: Array

    def predict_deflection(self, disturbances: Array) -> Array:
        """Return the (..., samples) motion that (..., disturbances, samples) torques cause."""
        spectra = self.grid.transform_increments(self.compliance @ disturbances)
        return self.grid.integrate_increments(self.disturbance_response * spectra)


def fit_servo_model(
    grid: FrequencyGrid,
    commands: Array,
    positions: Array,
    disturbances: Array,
    config: ServoFitConfig,
) -> ServoModel:
    """Fit one joint's servo by minimizing its simulation error.

    The compliances are linear, so they are eliminated by variable projection.

    Args:
        commands, positions: (episodes, samples) in rad, or in units of the joint's `unit_scale`.
        disturbances: (episodes, disturbances, samples).
    """
    problem = _OutputErrorProblem(grid, commands, positions, disturbances, config)
    solutions = [
        least_squares(
            problem.compute_residuals,
            astuple(initial_guess),
            bounds=(astuple(LOWER_BOUNDS), astuple(UPPER_BOUNDS)),
            x_scale=astuple(PRIOR_SIGMA),
            max_nfev=config.max_evaluation_count,
            ftol=config.cost_tolerance,
        )
        for initial_guess in INITIAL_GUESSES
    ]
    parameters = ServoParameters(*min(solutions, key=lambda solution: solution.cost).x)
    compliance, _ = problem.fit_compliance(parameters)
    return ServoModel(grid, *parameters.compute_responses(grid.s), compliance)


class _OutputErrorProblem:
    """The residuals of `fit_servo_model`, in standard deviations."""

    def __init__(
        self,
        grid: FrequencyGrid,
        commands: Array,
        positions: Array,
        disturbances: Array,
        config: ServoFitConfig,
    ) -> None:
        self._grid = grid
        self._config = config
        episode_count = len(commands)
        weight = config.difference_weight
        mixing = weight * np.eye(episode_count) - (weight - 1) / episode_count
        mixing *= math.sqrt(grid.period / config.error_correlation_time_s) / config.error_sigma_rad
        rest_count = math.ceil(config.rest_duration_s / grid.period)
        rest_positions = positions[:, :rest_count].mean(axis=1, keepdims=True)
        self._displacements = mixing @ (positions - rest_positions)
        self._command_spectra = grid.transform_increments(mixing @ commands)
        # The axes are (disturbances, episodes, frequencies).
        self._disturbance_spectra = grid.transform_increments(mixing @ disturbances.swapaxes(0, 1))

    def fit_compliance(self, parameters: ServoParameters) -> tuple[Array, Array]:
        """Return the most likely compliances, and the residuals of the data and of their prior."""
        grid = self._grid
        command_response, disturbance_response = parameters.compute_responses(grid.s)
        commanded_motion = grid.integrate_increments(command_response * self._command_spectra)
        errors = (self._displacements - commanded_motion).ravel()
        deflections = grid.integrate_increments(disturbance_response * self._disturbance_spectra)
        regressor = deflections.reshape(len(deflections), -1)
        prior_scale = self._config.prior_weight / self._config.compliance_sigma_rad
        information = regressor @ regressor.T + prior_scale**2 * np.eye(len(regressor))
        compliance = np.linalg.solve(information, regressor @ errors)
        return compliance, np.append(errors - compliance @ regressor, prior_scale * compliance)

    def compute_residuals(self, parameter_values: Array) -> Array:
        _, residuals = self.fit_compliance(ServoParameters(*parameter_values))
        deviations = (parameter_values - astuple(PRIOR_MEAN)) / astuple(PRIOR_SIGMA)
        return np.append(residuals, self._config.prior_weight * deviations)
