"""A given trajectory plus a learned offset, which is zero at both ends."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import SearchSpace, Subspace
from bpe_ros.policies.base import PlannedMotion, TrajectoryPolicy
from bpe_ros.policies.context import PolicyContext, PolicyProfile
from bpe_ros.policies.dmp import compute_smoothstep
from bpe_ros.policies.dmp_dynamics import resample_rows
from bpe_ros.policies.rounding import Vector, round_vector
from bpe_ros.settings.tasks import CustomTaskSettings

PROFILE = PolicyProfile(
    interface_name="trajectory",
    default_budget=1_500,
    unused_settings=frozenset({"hidden", "interface", "reach", "goal"}),
)
# These constants define the meaning of the parameters, so they are part of the run format.
SMOOTHING_SIGMAS_S = (0.03, 0.1, 0.3)
FADE_SIGMA_COUNT = 4  # a smoothing direction fades in over this many of its sigmas
HARMONIC_COUNT = 10


@dataclass(frozen=True)
class OffsetConfig:
    """Hyperparameters of the search for an offset.

    Attributes:
        corridor_fraction: the peak deviation of a unit step, as a fraction of the corridor.
        max_smoothing_step: the maximum fraction of a smoothing direction in a unit step.
        probe_step: the parameter change with which the deviation of a direction is measured.
    """

    corridor_fraction: float = 0.25
    max_smoothing_step: float = 0.3
    probe_step: float = 1e-4


DEFAULT_OFFSET_CONFIG = OffsetConfig()


@dataclass(frozen=True)
class OffsetPolicy(TrajectoryPolicy):
    """The motion is `reference` plus a linear combination of directions.

    The first directions lead to low-pass filtered copies of `reference`. The others are harmonics
    of one joint each, ordered by frequency and then by joint.

    Attributes:
        reference: (steps + 1, driven) the given positions, which are `period` seconds apart.
        step_sizes: (n,) the parameter changes that make a unit step of the search.
    """

    stored_kind = "Offset"
    stored_keys = {"reference": "reference", "period": "period", "step_sizes": "step_sizes"}
    search_keys: ClassVar[tuple[str, ...]] = ("step_sizes",)
    # Inverse kinematics and retiming may round differently on another computer.
    adaptable_keys: ClassVar[tuple[str, ...]] = ("reference",)
    has_initial_controller = True

    reference: tuple[Vector, ...] = field(repr=False)
    period: float
    step_sizes: Vector = ()

    @classmethod
    def get_profile(cls, settings: CustomTaskSettings) -> PolicyProfile:
        if settings.policy is not None:
            raise BpeError(f"trajectory gives the motion, so policy cannot be {settings.policy}")
        return PROFILE

    @classmethod
    def create(cls, context: PolicyContext, config: OffsetConfig = DEFAULT_OFFSET_CONFIG) -> Self:
        robot = context.robot
        corridor = robot.corridor
        assert corridor is not None
        reference = tuple(map(tuple, corridor.reference[:, : robot.driven_count].tolist()))
        unscaled_policy = cls(reference, robot.control_period)
        probes = config.probe_step * np.eye(unscaled_policy.parameter_count)
        peak_deviations = []
        for probe in probes:
            path = robot.append_passive_positions(unscaled_policy.compute_path(probe[None]))
            peak_deviations.append(corridor.compute_deviation(path).max() / config.probe_step)
        with np.errstate(divide="ignore"):  # a reference at rest has nothing to smooth
            step_sizes = config.corridor_fraction * corridor.radius_m / np.array(peak_deviations)
        smoothing = slice(len(SMOOTHING_SIGMAS_S))
        step_sizes[smoothing] = np.minimum(step_sizes[smoothing], config.max_smoothing_step)
        return cls(reference, robot.control_period, round_vector(step_sizes))

    @property
    def kind(self) -> str:
        return "offset"

    @property
    def parameter_count(self) -> int:
        return len(SMOOTHING_SIGMAS_S) + HARMONIC_COUNT * len(self.reference[0])

    def get_search_space(self, rng: np.random.Generator) -> SearchSpace:
        mean = np.zeros(self.parameter_count)
        sigma = np.array(self.step_sizes)
        initial_rank = len(SMOOTHING_SIGMAS_S) + len(self.reference[0])
        subspace = Subspace(origin=mean.copy(), basis=np.diag(sigma), rank=initial_rank)
        return SearchSpace(mean=mean, sigma=sigma, smooth_subspace=subspace)

    def bind_parameters(self, parameters: Array) -> PlannedMotion:
        offsets = self._compute_offsets(parameters.mean(axis=1))
        return PlannedMotion.from_positions(self._reference_path + offsets, self.period)

    def fit_parameters(self, phase: Array, path: Array) -> Array:
        offset = resample_rows(path, phase, self._phase) - self._reference_path
        directions = self._compute_offsets(np.eye(self.parameter_count))
        regressor = directions.reshape(self.parameter_count, -1).T
        return np.linalg.lstsq(regressor, offset.ravel(), rcond=None)[0]

    @cached_property
    def _reference_path(self) -> Array:
        return np.array(self.reference)

    @property
    def _phase(self) -> Array:
        return np.linspace(0, 1, len(self.reference))

    @cached_property
    def _smoothing_directions(self) -> Array:
        """(sigmas, steps + 1, driven) the differences from `reference` to its filtered copies."""
        from scipy.ndimage import gaussian_filter1d  # a slow import

        path = self._reference_path
        duration = self.period * (len(path) - 1)
        directions = []
        for sigma_s in SMOOTHING_SIGMAS_S:
            filtered_path = gaussian_filter1d(path, sigma_s / self.period, axis=0, mode="nearest")
            fade_in = np.clip(self._phase * duration / (FADE_SIGMA_COUNT * sigma_s), 0, 1)
            weight = compute_smoothstep(fade_in) * compute_smoothstep(fade_in[::-1])
            directions.append(weight[:, None] * (filtered_path - path))
        return np.array(directions)

    @cached_property
    def _harmonics(self) -> Array:
        """(steps + 1, harmonics) offsets that start and end with zero velocity and acceleration."""
        angle = np.pi * self._phase[:, None]
        return np.sin(angle) ** 2 * np.sin(np.arange(1, HARMONIC_COUNT + 1) * angle)

    def _compute_offsets(self, parameters: Array) -> Array:
        """Return the (J, steps + 1, driven) offsets of (J, n) `parameters`."""
        smoothing_weights, harmonic_weights = np.split(parameters, [len(SMOOTHING_SIGMAS_S)], 1)
        smoothing = np.einsum("jk,ktd->jtd", smoothing_weights, self._smoothing_directions)
        harmonic_weights = harmonic_weights.reshape(len(parameters), HARMONIC_COUNT, -1)
        return smoothing + self._harmonics @ harmonic_weights
