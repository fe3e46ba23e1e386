"""The number of trials needed to tune a control loop's gains, compared with Optuna's samplers.

python -m benchmarks.tuning [--seeds N] [--first-seed N] [--methods NAME ...] [PROBLEM ...]

Optuna's GP sampler needs torch. `--keep DIRECTORY` caches each method's results.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.gain_problems import GAIN_PROBLEMS, HELD_OUT_PROBLEMS, GainRange
from benchmarks.tables import print_header, print_row
from bpe_ros.settings import Settings
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.problem import create_problem
from bpe_ros.tuning.parameter_range import ParameterRange
from bpe_ros.tuning.parameterization import TunableParameters

NODE_NAME = "/loop"
TRIAL_COUNT = 60
INTERMEDIATE_TRIAL_COUNT = 30
FINAL_COMPARISON_TRIAL_COUNT = 2 * DEFAULT_TRAINING_CONFIG.budget.min_final_episode_count
RELATIVE_NOISE = 0.03
MAX_INITIAL_VALUE_FACTOR = 1.4
UNSTABLE_COST_RATIO = 2  # relative to the initial cost
LOOP_STREAM = 5  # separates this random stream from others with the same seed
SAMPLER_OPTIONS: dict[str, dict[str, Any]] = {
    "TPE": {"multivariate": True},
    "GP": {},
    "CmaEs": {"sigma0": 0.1},
}


class ControlLoop:
    """One of `GAIN_PROBLEMS`, from initial values within a factor of 1.4 of the typical values.

    Attributes:
        trial_costs: the true cost of each trial so far.
    """

    def __init__(self, problem_name: str, seed: int) -> None:
        self.seed = seed
        self.trial_costs: list[float] = []
        self._problem = GAIN_PROBLEMS[problem_name]
        self._rng = np.random.default_rng([seed, LOOP_STREAM])
        self.ranges = [
            self._sample_parameter_range(str(index), gain_range)
            for index, gain_range in enumerate(self._problem.ranges)
        ]

    def compute_true_cost(self, parameter_values: list[float]) -> float:
        return self._problem.compute_cost(np.array(parameter_values, float))

    def run_trial(self, parameter_values: list[float]) -> float:
        """Return the cost of `parameter_values`, with measurement noise."""
        cost = self.compute_true_cost(parameter_values)
        self.trial_costs.append(cost)
        return cost * (1 + RELATIVE_NOISE * self._rng.standard_normal())

    def _sample_parameter_range(self, name: str, gain_range: GainRange) -> ParameterRange:
        original = gain_range.initial
        step = 1
        if isinstance(original, float):
            original *= MAX_INITIAL_VALUE_FACTOR ** self._rng.uniform(-1, 1)
            step = 0
        return ParameterRange(
            node=NODE_NAME,
            name=name,
            element_index=None,
            original=original,
            lower=gain_range.lower,
            upper=gain_range.upper,
            step=step,
        )


@dataclass(frozen=True)
class TuningResult:
    """One method's results on one problem.

    Attributes:
        cost_ratios: after each trial, the true cost of the recommended values divided by the
            initial cost, as a median over the seeds.
        unstable_trial_count: the mean number of trials that cost over twice the initial cost.
        max_trial_time_s: the longest processor time of any trial but the first.
    """

    cost_ratios: list[float]
    unstable_trial_count: float
    max_trial_time_s: float


def tune_with_bpe_ros(loop: ControlLoop, algorithm: str | None = None) -> Iterator[list[float]]:
    """Yield the recommended values after each trial."""
    settings = Settings(
        tune={NODE_NAME: {"0": None}}, ask=True, seed=loop.seed, algorithm=algorithm
    )
    parameters = TunableParameters.from_ranges(loop.ranges, original_values={})
    problem = create_problem(settings).with_policy(parameters)
    optimizer = OptimizerFactory(settings).create_setup(problem, TRIAL_COUNT).optimizer
    while True:
        previous_values = parameters.decode_elements(optimizer.mean[None])
        candidates = optimizer.ask()
        costs = [loop.run_trial(parameters.decode_elements(row[None])) for row in candidates]
        optimizer.tell(-np.array(costs))
        for _ in range(len(candidates) - 1):
            yield previous_values
        yield parameters.decode_elements(optimizer.mean[None])


def tune_with_optuna(sampler_name: str, loop: ControlLoop) -> Iterator[list[float]]:
    """Yield the best values after each trial, from the same initial values and log scales."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    initial_values = {}
    for parameter_range in loop.ranges:
        original = parameter_range.original
        initial_values[parameter_range.name] = int(original) if parameter_range.step else original
    options = dict(SAMPLER_OPTIONS[sampler_name])
    if sampler_name == "CmaEs":
        options["x0"] = initial_values
    sampler_class = getattr(optuna.samplers, f"{sampler_name}Sampler")
    study = optuna.create_study(sampler=sampler_class(seed=loop.seed, **options))
    study.enqueue_trial(initial_values)
    while True:
        trial = study.ask()
        parameter_values = [
            _suggest_value(trial, parameter_range) for parameter_range in loop.ranges
        ]
        study.tell(trial, np.log(loop.run_trial(parameter_values)))
        yield [study.best_params[parameter_range.name] for parameter_range in loop.ranges]


def _suggest_value(trial: Any, parameter_range: ParameterRange) -> float:
    if parameter_range.step:
        return trial.suggest_int(
            parameter_range.name, int(parameter_range.lower), int(parameter_range.upper)
        )
    is_log_scale = parameter_range.log_offset == 0
    return trial.suggest_float(
        parameter_range.name, parameter_range.lower, parameter_range.upper, log=is_log_scale
    )


METHODS: dict[str, Callable[[ControlLoop], Iterator[list[float]]]] = {
    "bpe_ros": tune_with_bpe_ros,
    "surrogate": partial(tune_with_bpe_ros, algorithm="surrogate"),
    **{name: partial(tune_with_optuna, name) for name in SAMPLER_OPTIONS},
}


def measure_tuning(problem_name: str, method_name: str, seeds: range) -> TuningResult:
    """Run one of `METHODS` on one of `GAIN_PROBLEMS`, for each seed."""
    curves = []
    unstable_trial_counts = []
    max_trial_time = 0.0
    for seed in seeds:
        loop = ControlLoop(problem_name, seed)
        initial_cost = loop.compute_true_cost(
            [parameter_range.original for parameter_range in loop.ranges]
        )
        recommendations = METHODS[method_name](loop)
        cost_ratios = []
        for trial_index in range(TRIAL_COUNT):
            start_time = time.process_time()
            parameter_values = next(recommendations)
            if trial_index > 0:  # the first trial includes the imports
                max_trial_time = max(max_trial_time, time.process_time() - start_time)
            cost_ratios.append(loop.compute_true_cost(parameter_values) / initial_cost)
        curves.append(cost_ratios)
        trial_costs = np.array(loop.trial_costs[:TRIAL_COUNT])
        unstable_trial_counts.append((trial_costs > UNSTABLE_COST_RATIO * initial_cost).sum())
    return TuningResult(
        cost_ratios=np.median(curves, axis=0).tolist(),
        unstable_trial_count=float(np.mean(unstable_trial_counts)),
        max_trial_time_s=max_trial_time,
    )


def load_or_measure_result(
    problem_name: str, method_name: str, seeds: range, cache_directory: Path | None
) -> TuningResult:
    if cache_directory is None:
        return measure_tuning(problem_name, method_name, seeds)
    path = cache_directory / f"{problem_name}-{method_name}-{seeds}.json"
    if path.exists():
        return TuningResult(**json.loads(path.read_text()))
    result = measure_tuning(problem_name, method_name, seeds)
    path.write_text(json.dumps(asdict(result)))
    return result


def format_trials_to_match(result: TuningResult, target_cost_ratio: float) -> str:
    """Return the trials until `target_cost_ratio`, including a run's final comparison."""
    indices = np.flatnonzero(np.array(result.cost_ratios) <= target_cost_ratio)
    if not indices.size:
        return f"over {TRIAL_COUNT}"
    return str(indices[0] + 1 + FINAL_COMPARISON_TRIAL_COUNT)


def print_results(problem_name: str, results: dict[str, TuningResult]) -> None:
    """Print a row for each method. The cost to match is the best final cost of any sampler."""
    label = f"{problem_name}, {len(GAIN_PROBLEMS[problem_name].ranges)}"
    if problem_name in HELD_OUT_PROBLEMS:
        label += ", held out"
    baseline_ratios = [results[name].cost_ratios[-1] for name in SAMPLER_OPTIONS if name in results]
    for method_name, result in results.items():
        trials_to_match = ""
        if method_name not in SAMPLER_OPTIONS:
            trials_to_match = format_trials_to_match(result, min(baseline_ratios, default=0))
        print_row(
            label,
            method_name,
            f"{result.cost_ratios[INTERMEDIATE_TRIAL_COUNT - 1]:.3f}",
            f"{result.cost_ratios[-1]:.3f}",
            f"{result.unstable_trial_count:.2f}",
            trials_to_match,
            f"{result.max_trial_time_s:.2f} s",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(GAIN_PROBLEMS))
    parser.add_argument("--methods", nargs="+", default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", dest="cache_directory", type=Path)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    warnings.simplefilter("ignore")
    print_header(
        "problem",
        "method",
        f"cost at {INTERMEDIATE_TRIAL_COUNT}",
        f"at {TRIAL_COUNT}",
        "unstable trials",
        "trials to match",
        "longest computation",
    )
    for problem_name in arguments.problems:
        results = {
            name: load_or_measure_result(problem_name, name, seeds, arguments.cache_directory)
            for name in arguments.methods
        }
        print_results(problem_name, results)


if __name__ == "__main__":
    main()
