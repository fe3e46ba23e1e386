"""`bpe reproduce`, on small budgets."""

from pathlib import Path

import numpy as np
import pytest

from bpe_ros import BpeError
from bpe_ros.app.reproduce import arm, pendulum
from bpe_ros.app.reproduce.pendulum_evaluator import PendulumLoopEvaluator
from bpe_ros.core.files import load_arrays
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.problem import create_problem
from test.support.commands import run_bpe
from test.support.robots import REPOSITORY_ROOT

INITIAL_ARM_COST = 25_875_072
EPISODES_PER_ITERATION = pendulum.PROTOCOL["population"] * pendulum.PROTOCOL["repeats"]


def assert_figures_exist(figure_count):
    for number in range(1, figure_count + 1):
        assert Path(f"output/figure{number}.png").read_bytes().startswith(b"\x89PNG")


def test_paper_config_is_the_printed_method():
    expected = pendulum.PROTOCOL | pendulum.METHODS["BPE, as printed"].settings
    actual = load_settings(REPOSITORY_ROOT / "config/paper.yaml").get_explicit_values()
    assert expected.items() <= actual.items()


@pytest.mark.parametrize(
    ("experiment", "name", "value"),
    [
        (pendulum, "task", "arm"),
        (pendulum, "algorithm", "gmds"),
        (pendulum, "episodes", 100),
        (arm, "joints", 3),
        (arm, "episodes", 14),
    ],
)
def test_setting_outside_the_protocol_is_rejected(experiment, name, value):
    with pytest.raises(BpeError, match=name):
        experiment.reproduce_experiment(Settings(**{name: value}), Path())


@pytest.mark.slow
def test_pendulum_loop_agrees_with_the_simulator():
    problem = create_problem(Settings(**pendulum.PROTOCOL, mass=1.2, length=0.9))
    rng = np.random.default_rng(0)
    candidates = rng.normal(0, 0.2, (8, 2, problem.policy.parameter_count))
    arguments = (problem.policy, candidates, problem.task.sample_conditions(rng, 8))
    expected = create_simulator(problem).evaluate_candidates(*arguments).returns
    actual = PendulumLoopEvaluator(problem.task).evaluate_candidates(*arguments).returns
    assert np.median(abs(actual / expected - 1)) < 1e-4


@pytest.mark.slow
def test_pendulum_experiment_writes_tables_and_figures():
    output = run_bpe(
        "reproduce", "pendulum", f"episodes:={3 * EPISODES_PER_ITERATION}", "run_dir:=output"
    )
    tables = Path("output/tables.md").read_text()
    assert tables in output
    curves = load_arrays(Path("output/figure1.npz"))
    for name, method in pendulum.METHODS.items():
        assert curves[name].shape == (pendulum.SEED_COUNT, 3)
        assert f"| {name} | {method.paper_return} | {curves[name][:, -1].mean():.1f} ±" in tables
    assert_figures_exist(2)
    with pytest.raises(BpeError, match="not empty"):
        run_bpe("reproduce", "pendulum", "run_dir:=output")


@pytest.mark.slow
def test_arm_experiment_writes_table_and_figures(monkeypatch):
    monkeypatch.setattr("bpe_ros.tasks.arm.BUDGET_PER_JOINT", 20)  # no setting limits the library
    run_bpe("reproduce", "arm", "episodes:=900", "tasks:=2", "run_dir:=output")
    costs = load_arrays(Path("output/costs.npz"))
    assert costs.keys() == {*arm.METHODS, "format"}
    assert costs["1,000, no noise scaling"][-1] < costs["1,000 dimensions"][-1] < INITIAL_ARM_COST
    assert_figures_exist(4)
