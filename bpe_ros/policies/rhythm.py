"""A periodic motion: a short Fourier series for each joint, at a learned frequency."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bpe_ros.commands import get_streamed_interface
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import SearchSpace, Subspace
from bpe_ros.core.trajectory import JOINT_POSITION, Signals
from bpe_ros.policies.base import BoundFeedback, FeedbackPolicy, OpenLoopPolicy
from bpe_ros.policies.context import PolicyContext, PolicyProfile
from bpe_ros.policies.dmp import compute_smoothstep
from bpe_ros.policies.rounding import Vector, round_vector
from bpe_ros.robot.limbs import find_limb_symmetry
from bpe_ros.settings.tasks import CustomTaskSettings

# Stored parameters depend on these constants.
RAMP_DURATION_S = 0.4  # the time in which the amplitude rises from zero to its full value
MAX_FREQUENCY_FACTOR = 4.0  # the largest ratio between the learned and the initial frequency
HARMONICS = np.array([0, 1, 1, 2, 2])  # the harmonic number of each term
PHASE_OFFSETS_RAD = np.pi / 2 * np.array([0, 1, 0, 1, 0])  # pi / 2 converts a cosine to a sine

PROFILE = PolicyProfile(
    interface_name="position", default_budget=1_000, unused_settings=frozenset({"hidden", "goal"})
)


@dataclass(frozen=True)
class FourierConfig:
    """Hyperparameters of the initial frequency and of the search.

    Attributes:
        reach_per_amplitude: the setting `reach`, divided by the policy's `amplitude`.
        peak_factor: the assumed ratio of a motion's peak speed and acceleration to the peaks of the
            first harmonic alone.
        max_frequency_hz: the largest initial frequency, which is typical of a trot.
        max_cycles_per_period: the largest initial frequency, in cycles per control period.
        log_frequency_sigma: the initial standard deviation of the logarithm of the frequency.
        term_sigmas: the initial standard deviations of the five Fourier coefficients, as multiples
            of `amplitude`.
    """

    reach_per_amplitude: float = 5
    peak_factor: float = 6
    max_frequency_hz: float = 2.0
    max_cycles_per_period: float = 0.1
    log_frequency_sigma: float = 0.1
    term_sigmas: Vector = (0.5, 1.0, 1.0, 0.4, 0.4)


DEFAULT_FOURIER_CONFIG = FourierConfig()


@dataclass(frozen=True, eq=False)
class BoundFourierSeries(BoundFeedback):
    """J open-loop periodic motions.

    Attributes:
        coefficients: (J, terms, driven) the Fourier coefficients, in rad or m.
        frequency: (J,) the fundamental frequencies, in Hz.
    """

    home: Vector
    coefficients: Array
    frequency: Array

    def compute_commands(self, time: float, signals: Signals) -> Array:
        """Without `joint/position` in `signals`, each controller runs one episode."""
        episode_count = 1
        if JOINT_POSITION in signals:
            episode_count = len(signals[JOINT_POSITION]) // len(self.frequency)
        positions = self.compute_positions(np.full(episode_count, time))
        return positions.reshape(-1, len(self.home))

    def compute_positions(self, times: Array) -> Array:
        """Return the (J, N, driven) positions at (N,) `times`, in s."""
        times = times[None, :, None]
        angular_frequency = 2 * np.pi * self.frequency[:, None, None]
        terms = np.cos(angular_frequency * times * HARMONICS - PHASE_OFFSETS_RAD)
        envelope = compute_smoothstep(np.clip(times / RAMP_DURATION_S, 0, 1))
        return self.home + envelope * (terms @ self.coefficients)


@dataclass(frozen=True)
class FourierPolicy(FeedbackPolicy, OpenLoopPolicy):
    """Position commands `home` + a0 + a1 sin p + b1 cos p + a2 sin 2p + b2 cos 2p, at phase p.

    The parameters are the (5, driven) coefficients, and the logarithm of a factor on `frequency`.

    Attributes:
        frequency: the initial fundamental frequency, in Hz.
        duration, step_count: the length of a training episode, in s and in control periods.
        amplitude: for each joint, the scale of the search in rad or m.
        symmetry: for each joint, 1 + the index of the corresponding joint in the first limb. It is
            negative if the two turn in opposite directions in a mirrored motion.
        is_antiphase: for each joint, whether its limb initially lags by half a cycle.
    """

    stored_kind = "Rhythm"
    stored_keys = {
        "home": "home",
        "frequency": "frequency",
        "duration": "duration",
        "steps": "step_count",
        "spread": "amplitude",
        "roles": "symmetry",
        "late": "is_antiphase",
    }
    search_keys = ("spread", "roles", "late", "duration", "steps")

    home: Vector
    frequency: float
    duration: float = 2.0
    step_count: int = 200
    amplitude: Vector = ()
    symmetry: tuple[int, ...] = ()
    is_antiphase: tuple[bool, ...] = ()
    config: FourierConfig = field(
        default=DEFAULT_FOURIER_CONFIG, compare=False, repr=False, kw_only=True
    )

    @classmethod
    def get_profile(cls, settings: CustomTaskSettings) -> PolicyProfile:
        interface = get_streamed_interface(settings.interface)
        if interface.has_servo and not interface.commands_position:  # effort is only the default
            raise BpeError(f"policy rhythm commands position, not interface:={settings.interface}")
        return PROFILE

    @classmethod
    def create(cls, context: PolicyContext, config: FourierConfig = DEFAULT_FOURIER_CONFIG) -> Self:
        """The initial frequency is `config.max_frequency_hz`, reduced to meet the joint limits."""
        robot = context.robot
        limits = robot.driven_limits
        amplitude = context.settings.reach / config.reach_per_amplitude * limits.unit_scale
        max_angular_frequency = np.minimum(
            limits.speed / amplitude / config.peak_factor,
            np.sqrt(limits.acceleration / amplitude / config.peak_factor),
        ).min()
        frequency = min(
            max_angular_frequency / (2 * np.pi),
            config.max_frequency_hz,
            config.max_cycles_per_period / robot.control_period,
        )
        limbs = find_limb_symmetry(robot.model, robot.home)
        references = zip(limbs.reference_indices, limbs.signs, strict=True)
        return cls(
            home=round_vector(robot.home[: robot.driven_count]),
            frequency=float(round(frequency, 2)),
            duration=context.duration,
            step_count=context.step_count,
            amplitude=round_vector(amplitude),
            symmetry=tuple((index + 1) * sign for index, sign in references),
            is_antiphase=limbs.is_antiphase,
            config=config,
        )

    @property
    def kind(self) -> str:
        return "rhythm"

    @property
    def parameter_count(self) -> int:
        return len(HARMONICS) * len(self.home) + 1

    def get_search_space(self, rng: np.random.Generator) -> SearchSpace:
        """The initial subspace spans the frequency, and symmetric gaits of the first harmonic."""
        independent_joint_count = len({abs(reference) for reference in self.symmetry})
        initial_term_count = int(np.count_nonzero(HARMONICS <= 1))
        subspace = Subspace(
            origin=np.zeros(self.parameter_count),
            basis=self.compute_basis(),
            rank=1 + initial_term_count * independent_joint_count,
        )
        return SearchSpace(
            mean=np.zeros(self.parameter_count),
            sigma=self._get_initial_sigma(),
            smooth_subspace=subspace,
        )

    def bind_parameters(self, parameters: Array) -> BoundFourierSeries:
        coefficients = parameters[..., :-1].mean(axis=1)
        factor = np.exp(parameters[..., -1].mean(axis=1))
        return BoundFourierSeries(
            home=self.home,
            coefficients=coefficients.reshape(len(parameters), len(HARMONICS), -1),
            frequency=self.frequency * factor.clip(1 / MAX_FREQUENCY_FACTOR, MAX_FREQUENCY_FACTOR),
        )

    def compute_path(self, members: Array) -> Array:
        times = np.linspace(0, self.duration, self.step_count + 1)
        single_candidate = members[np.newaxis]
        return self.bind_parameters(single_candidate).compute_positions(times)[0]

    def compute_basis(self) -> Array:
        """Return the frequency direction, the symmetric directions, and the asymmetric ones."""
        symmetry = np.array(self.symmetry)
        is_in_group = abs(symmetry)[:, None] == np.unique(abs(symmetry))
        mirroring = np.sign(symmetry)[:, None] * is_in_group
        group_count = mirroring.shape[1]
        symmetric_blocks = []
        asymmetric_blocks = []
        for term, harmonic in zip(np.eye(len(HARMONICS)), HARMONICS, strict=True):
            gait = mirroring * np.where(self.is_antiphase, (-1) ** harmonic, 1)[:, None]
            orthonormal_basis, _ = np.linalg.qr(np.hstack([gait, np.eye(len(symmetry))]))
            symmetric_blocks.append(np.kron(term[:, None], gait))
            asymmetric_blocks.append(np.kron(term[:, None], orthonormal_basis[:, group_count:]))
        # Add a last row for the frequency parameter, and a first column for its direction.
        basis = np.pad(np.hstack(symmetric_blocks + asymmetric_blocks), ((0, 1), (1, 0)))
        basis[-1, 0] = 1
        return self._get_initial_sigma()[:, None] * basis

    def project_onto_basis(self, parameter_changes: Array) -> Array:
        return np.asarray(np.linalg.solve(self.compute_basis(), parameter_changes.T).T, float)

    def format_parameters(self, members: Array) -> list[str]:
        single_candidate = members[np.newaxis]
        return [f"frequency: {self.bind_parameters(single_candidate).frequency[0]:.4g} Hz"]

    def _get_initial_sigma(self) -> Array:
        coefficient_sigmas = np.outer(self.config.term_sigmas, self.amplitude)
        return np.append(coefficient_sigmas, self.config.log_frequency_sigma)
