"""The v2 robustness score of the RealAIGym leaderboard: the mean of six pass rates."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.realaigym_plant import (
    PERIOD_S,
    STEP_COUNT,
    PlantParameters,
    RunConditions,
    simulate_runs,
)
from bpe_ros.core.arrays import Array, Mask
from bpe_ros.policies.base import BoundFeedback

LEVEL_COUNT = 21
NOISE_REPETITION_COUNT = 10
MAX_FINAL_ANGLE_ERROR_RAD = 0.35
MAX_FINAL_SPEED_RAD_S = 1.0

SCALED_PARAMETERS = ("upper_center", "upper_inertia", "lower_center", "lower_mass", "lower_inertia")
SCALE_RANGE = (0.75, 1.25)
PARAMETER_RANGES = {
    "rotor_inertia": (0.0, 1e-4),
    "shoulder_damping": (-0.1, 0.1),
    "shoulder_friction": (-0.2, 0.2),
    "elbow_damping": (-0.1, 0.1),
    "elbow_friction": (-0.2, 0.2),
}
VELOCITY_SIGMA_RANGE_RAD_S = (0.0, 0.5)
TORQUE_SIGMA_RANGE_NM = (0.0, 1.1)
RESPONSIVENESS_RANGE = (0.1, 2.0)
DELAY_RANGE_S = (0.0, 0.04)

PUSH_RUN_COUNT = 50
PUSH_COUNT_PER_JOINT = 3
PUSH_INTERVAL_RANGE_S = (1.0, 1.5)
PUSH_SIGMA_RANGE_S = (0.05, 0.1)
PUSH_AMPLITUDE_RANGE_NM = (0.5, 5.0)


@dataclass(frozen=True, eq=False)
class RobustnessTest:
    """Runs in groups of `repetition_count`. A group passes if more than half of its runs do."""

    runs: list[RunConditions]
    repetition_count: int = 1

    def find_passed_groups(self, is_successful: Mask) -> Mask:
        """Return whether each group passes, given (runs,) `is_successful`."""
        return is_successful.reshape(-1, self.repetition_count).mean(axis=1) > 0.5


@dataclass(frozen=True, eq=False)
class Robustness:
    """`passed_groups` holds, by the name of each test, the result of each of its groups."""

    passed_groups: dict[str, Mask]

    @property
    def pass_rates(self) -> dict[str, float]:
        return {name: float(passed.mean()) for name, passed in self.passed_groups.items()}

    @property
    def score(self) -> float:
        return float(np.mean(list(self.pass_rates.values())))


def create_tests(rng: np.random.Generator) -> dict[str, RobustnessTest]:
    """Return the six tests by name. They have 722 runs in all."""
    velocity_sigmas = _list_levels(VELOCITY_SIGMA_RANGE_RAD_S).repeat(NOISE_REPETITION_COUNT)
    torque_sigmas = _list_levels(TORQUE_SIGMA_RANGE_NM).repeat(NOISE_REPETITION_COUNT)
    # The leaderboard truncates this quotient, including its rounding error.
    delay_step_counts = (_list_levels(DELAY_RANGE_S) / PERIOD_S).astype(int)
    return {
        "model": RobustnessTest([RunConditions(plant) for plant in _list_plant_variants()]),
        "velocity noise": RobustnessTest(
            [RunConditions(velocity_sigma=sigma) for sigma in velocity_sigmas],
            NOISE_REPETITION_COUNT,
        ),
        "torque noise": RobustnessTest(
            [RunConditions(torque_sigma=sigma) for sigma in torque_sigmas], NOISE_REPETITION_COUNT
        ),
        "torque response": RobustnessTest(
            [RunConditions(responsiveness=value) for value in _list_levels(RESPONSIVENESS_RANGE)]
        ),
        "delay": RobustnessTest(
            [RunConditions(delay_step_count=count) for count in delay_step_counts]
        ),
        "pushes": RobustnessTest(
            [RunConditions(disturbance=sample_disturbance(rng)) for _ in range(PUSH_RUN_COUNT)]
        ),
    }


def sample_disturbance(rng: np.random.Generator) -> Array:
    """Return the (steps,) sum of the Gaussian torque pulses on the driven joint.

    The leaderboard divides six pulse times between the joints at random. Its plant discards every
    torque on the passive joint, so only the driven joint's three pulses have an effect.
    """
    pulse_times = rng.uniform(*PUSH_INTERVAL_RANGE_S, 2 * PUSH_COUNT_PER_JOINT).cumsum()
    centers = rng.choice(pulse_times, PUSH_COUNT_PER_JOINT, replace=False)
    sigmas = rng.uniform(*PUSH_SIGMA_RANGE_S, PUSH_COUNT_PER_JOINT)
    signs = rng.choice([-1, 1], PUSH_COUNT_PER_JOINT)
    amplitudes = signs * rng.uniform(*PUSH_AMPLITUDE_RANGE_NM, PUSH_COUNT_PER_JOINT)
    time = PERIOD_S * np.arange(STEP_COUNT)[:, None]
    return np.exp(-(((time - centers) / sigmas) ** 2) / 2) @ amplitudes


def is_at_goal(state: Array) -> Mask:
    """Return whether each of the (4, runs) final states counts as a success."""
    goal = np.array([[np.pi], [0]])
    angle_error = (state[:2] - goal + np.pi) % (2 * np.pi) - np.pi
    is_upright = abs(angle_error) < MAX_FINAL_ANGLE_ERROR_RAD
    is_slow = abs(state[2:]) < MAX_FINAL_SPEED_RAD_S
    return (is_upright & is_slow).all(axis=0)


def measure_robustness(controller: BoundFeedback, driven_index: int, seed: int) -> Robustness:
    """Run all tests in one batch. `seed` determines the noise and the pushes."""
    rng = np.random.default_rng(seed)
    tests = create_tests(rng)
    runs = [run for test in tests.values() for run in test.runs]
    _, final_state = deque(simulate_runs(controller, driven_index, runs, rng), maxlen=1).pop()
    is_successful = is_at_goal(final_state)
    passed_groups = {}
    start = 0
    for name, test in tests.items():
        end = start + len(test.runs)
        passed_groups[name] = test.find_passed_groups(is_successful[start:end])
        start = end
    return Robustness(passed_groups)


def _list_levels(value_range: tuple[float, float]) -> Array:
    return np.linspace(*value_range, LEVEL_COUNT)


def _list_plant_variants() -> list[PlantParameters]:
    """Return the plants that differ from the nominal one in a single parameter."""
    nominal = PlantParameters()
    scales = _list_levels(SCALE_RANGE)
    levels = {name: getattr(nominal, name) * scales for name in SCALED_PARAMETERS}
    levels |= {name: _list_levels(value_range) for name, value_range in PARAMETER_RANGES.items()}
    return [replace(nominal, **{name: value}) for name in levels for value in levels[name]]
