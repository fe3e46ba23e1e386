"""The detection rate and the false positive rate of the report's parameter importance.

python -m benchmarks.importance [--seeds N] [--first-seed N] [SCENARIO ...]
"""

import argparse
from dataclasses import dataclass

import numpy as np

from benchmarks.tables import print_header, print_row
from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.importance import estimate_importance
from bpe_ros.optimizers.trust_region_bayesian import TrustRegionBayesianOptimizer

OUTLIER_COST_FACTOR = 4
COMPARISON_TRIAL_COUNT = 3  # for each controller of a run's final comparison


@dataclass(frozen=True)
class Scenario:
    """A cost that is quadratic in the first `len(weights)` parameters, and ignores the rest."""

    parameter_count: int = 5
    weights: tuple[float, ...] = (0.5, 0.15)
    trial_count: int = 30
    relative_noise: float = 0.03
    failure_probability: float = 0.0
    outlier_probability: float = 0.0
    is_rating: bool = False

    def sample_score(self, offset: Array, rng: np.random.Generator) -> float:
        """Return a trial's score, at `offset` from the optimum of the weighted parameters."""
        cost = 1 + np.dot(self.weights, offset**2)
        if rng.random() < self.failure_probability:
            return -np.inf
        if rng.random() < self.outlier_probability:
            cost *= OUTLIER_COST_FACTOR
        if self.is_rating:  # a noisy integer from 1 to 5, which is 5 at the minimum cost of 1
            return float(np.clip(np.round(6 - cost + rng.normal(0, 0.5)), 1, 5))
        return -cost * rng.normal(1, self.relative_noise)


SCENARIOS = {
    "1 of 3": Scenario(parameter_count=3, weights=(0.5,)),
    "2 of 5": Scenario(),
    "0 of 5": Scenario(weights=()),
    "20% noise": Scenario(relative_noise=0.2),
    "10% failures": Scenario(failure_probability=0.1),
    "10% outliers": Scenario(outlier_probability=0.1),
    "ratings": Scenario(is_rating=True),
}


def run_trials(scenario: Scenario, seed: int) -> tuple[Array, Array]:
    """Return the (N, n) points and (N,) scores of a tuning run."""
    rng = np.random.default_rng([seed, 1])
    active_count = len(scenario.weights)
    optimum = rng.choice([-1, 1], active_count) * rng.uniform(1.5, 3, active_count)
    initial_point = np.zeros(scenario.parameter_count)
    optimizer = TrustRegionBayesianOptimizer(initial_point, 1.0, seed, bounds=(-5, 5))
    points = []
    scores = []

    def run_trial(point: Array) -> float:
        points.append(point)
        scores.append(scenario.sample_score(point[:active_count] - optimum, rng))
        return scores[-1]

    for _ in range(scenario.trial_count - 2 * COMPARISON_TRIAL_COUNT):
        optimizer.tell([run_trial(optimizer.ask()[0])])
    for point in np.repeat([initial_point, optimizer.mean], COMPARISON_TRIAL_COUNT, axis=0):
        run_trial(point)
    return np.array(points), np.array(scores)


def measure_rates(scenario: Scenario, seeds: range) -> tuple[float, float]:
    """Return the fractions of runs that report an inactive parameter, and that report the first.

    The first parameter has the strongest effect.
    """
    active_count = len(scenario.weights)
    reports = [estimate_importance(*run_trials(scenario, seed)) for seed in seeds]
    false_positives = [any(index >= active_count for index in report) for report in reports]
    detections = [active_count > 0 and 0 in report for report in reports]
    return float(np.mean(false_positives)), float(np.mean(detections))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=2000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print_header("scenario", "an inactive parameter is reported", "the strongest is reported")
    for name in arguments.scenarios:
        false_positive_rate, detection_rate = measure_rates(SCENARIOS[name], seeds)
        print_row(name, f"{false_positive_rate:.0%}", f"{detection_rate:.0%}")


if __name__ == "__main__":
    main()
