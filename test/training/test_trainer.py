"""The training loop, on a toy problem."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import FaultCode
from bpe_ros.optimizers.bpe import BPE
from bpe_ros.storage.metrics import format_metrics_row
from bpe_ros.storage.outcome import Phase, SuccessRate
from bpe_ros.training.trainer import Trainer
from test.support.training import (
    CrashError,
    QuadraticEvaluator,
    VectorParameterization,
    create_toy_problem,
)


def create_trainer(budget, population=None, **trainer_arguments):
    optimizer = BPE(np.ones(4), 1.0, population=population)
    return Trainer(create_toy_problem(), optimizer, budget, seed=0, **trainer_arguments)


def format_rows(rows):
    return "".join(map(format_metrics_row, rows))


@settings(max_examples=12)
@given(st.integers(100, 1500))
def test_budget_counts_every_episode_and_final_controller_is_evaluated(budget):
    evaluator = QuadraticEvaluator()
    rows = list(create_trainer(budget).run_iterations(evaluator))
    assert rows[-1]["episodes"] == evaluator.episode_count <= budget
    assert [row["iteration"] for row in rows] == list(range(1, len(rows) + 1))
    assert np.isfinite(rows[-1]["controller_return"])


@pytest.mark.parametrize("population", [4, 8, 16, 400])
def test_error_for_insufficient_budget_reports_minimum_budget(population):
    with pytest.raises(BpeError, match="episodes is 2") as error:
        create_trainer(2, population, is_on_robot=True).require_one_iteration()
    min_budget = int(re.findall(r"\d+", str(error.value))[-1])
    for budget, expected_row_count in {min_budget - 1: 0, min_budget: 1}.items():
        trainer = create_trainer(budget, population, is_on_robot=True)
        assert len(list(trainer.run_iterations(QuadraticEvaluator()))) == expected_row_count


@pytest.mark.slow
def test_state_can_be_restored_at_every_call_of_the_evaluator():
    reference_evaluator = QuadraticEvaluator()
    expected = format_rows(create_trainer(700).run_iterations(reference_evaluator))
    for crash_call_number in range(1, reference_evaluator.call_count + 1):
        crashed_trainer = create_trainer(700)
        rows = []
        with pytest.raises(CrashError):
            for row in crashed_trainer.run_iterations(QuadraticEvaluator(crash_call_number)):
                rows.append(row)
        resumed_trainer = create_trainer(700)
        resumed_trainer.restore(crashed_trainer.state())
        remaining_rows = resumed_trainer.run_iterations(QuadraticEvaluator())
        assert format_rows(itertools.chain(rows, remaining_rows)) == expected


def test_phase_is_restored_as_an_enum_member():
    trainer = create_trainer(100)
    trainer.restore(create_trainer(100, phase=Phase.MODEL_UNAVAILABLE).state())
    assert trainer.phase is Phase.MODEL_UNAVAILABLE


@pytest.mark.parametrize("scale", [np.nan, np.inf, -np.inf])
def test_returns_that_are_never_finite_end_the_run(scale):
    trainer = create_trainer(5000)
    with pytest.raises(BpeError, match="10 iterations"):
        list(trainer.run_iterations(QuadraticEvaluator(scale=scale)))
    assert trainer.last_fault.code is FaultCode.RETURN_NOT_FINITE


def test_tolerated_failures_use_the_whole_budget():
    evaluator = QuadraticEvaluator(scale=np.nan)
    assert len(list(create_trainer(400).run_iterations(evaluator, tolerate_failures=True))) > 10


@pytest.mark.filterwarnings("error")
def test_huge_returns_give_finite_metrics():
    final_row = list(create_trainer(600).run_iterations(QuadraticEvaluator(scale=1e300)))[-1]
    assert np.isfinite([final_row["return_std"], final_row["controller_error"]]).all()


def test_successful_incumbent_is_not_replaced_by_higher_return():
    def measure_success_rate(solution):
        is_initial = np.array_equal(solution.members, np.ones((1, 4)))
        return SuccessRate(success_count=int(is_initial), episode_count=1, criterion="is initial")

    for success_function, is_replaced in {None: True, measure_success_rate: False}.items():
        trainer = create_trainer(300, success_function=success_function)
        list(trainer.run_iterations(QuadraticEvaluator()))
        assert trainer.incumbent.is_replaced is is_replaced


def test_parameterization_need_not_be_a_policy():
    problem = replace(create_toy_problem(), policy=VectorParameterization())
    trainer = Trainer(problem, BPE(np.ones(4), 1.0), budget=400, seed=0, is_on_robot=True)
    list(trainer.run_iterations(QuadraticEvaluator()))
    assert trainer.solution.policy == problem.policy
    assert abs(trainer.solution.members).max() < 0.3
