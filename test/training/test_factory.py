"""The selection and sizing of optimizers."""

import numpy as np
import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import SearchSpace
from bpe_ros.optimizers.adaptive_update import AdaptiveUpdateConfig
from bpe_ros.optimizers.bayes_weighting import BayesWeightingConfig
from bpe_ros.optimizers.bpe import BPE
from bpe_ros.optimizers.covariance import CovarianceConfig
from bpe_ros.optimizers.restart_rules import RestartConfig
from bpe_ros.policies.conditioning import ConditioningConfig
from bpe_ros.policies.network import NetworkConfig, NetworkPolicy
from bpe_ros.settings import Settings
from bpe_ros.settings.optimizer import OptimizerSettings
from bpe_ros.training.algorithms import AlgorithmFactory, create_preconditioned_optimizer
from bpe_ros.training.config import OptimizerFactoryConfig, TrainerConfig, TrainingConfig
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.problem import Problem, create_problem
from bpe_ros.training.trainer import Trainer
from test.support.training import QuadraticEvaluator, ToyTask, create_setup

ARM_SETTINGS = {"task": "arm", "joints": 2, "backend": "fast"}
ABLATED_OPTIMIZERS = {
    "warm-up": OptimizerFactoryConfig(warmup_iteration_count=0),
    "average beta": OptimizerFactoryConfig(
        bayes_weighting=BayesWeightingConfig(smoothing_factor=1)
    ),
    "rank weights": OptimizerFactoryConfig(
        bayes_weighting=BayesWeightingConfig(rank_weight_fraction=0)
    ),
    "annealing": OptimizerFactoryConfig(adaptive_update=AdaptiveUpdateConfig(annealing_rate=0)),
    "averaging": OptimizerFactoryConfig(adaptive_update=AdaptiveUpdateConfig(averaging_window=0)),
    "covariance": OptimizerFactoryConfig(
        adaptive_update=AdaptiveUpdateConfig(covariance=CovarianceConfig(max_dimension=0))
    ),
    "direct path": OptimizerFactoryConfig(optimizes_direct_path=False),
    "small-sigma restart": OptimizerFactoryConfig(restart=RestartConfig(small_sigma_rules=())),
}


def create_bpe(mean, sigma, budget, is_on_robot=False, **setting_overrides):
    factory = AlgorithmFactory(
        name="bpe",
        settings=OptimizerSettings(**setting_overrides),
        search_space=SearchSpace(mean=mean, sigma=sigma),
        budget=budget,
        seed=0,
        is_stochastic=True,
        is_on_robot=is_on_robot,
    )
    return factory.create_optimizer(mean, sigma)


def create_network():
    return NetworkPolicy(4, (0.0,) * 3, (1.0,) * 3, (-1.0,), (1.0,), has_direct_path=True)


def select_algorithm(**setting_overrides):
    settings = Settings(**setting_overrides)
    return OptimizerFactory(settings).select_algorithm(create_problem(settings))


def compute_final_mean(config, is_stochastic):
    """Optimize a network with restarts on a quadratic, until every component has been used."""
    task = ToyTask(initial_observations=np.random.default_rng(0).normal(size=(20, 3)))
    problem = Problem(task=task, policy=create_network(), is_stochastic=is_stochastic)
    optimizer = OptimizerFactory(Settings(), config).create_setup(problem, budget=1000).optimizer
    rng = np.random.default_rng(1)
    for _ in range(30):
        costs = ((optimizer.ask() - 1) ** 2).sum(axis=1, keepdims=True)
        noise = rng.normal(0, 1 if is_stochastic else 0, (len(costs), optimizer.repeats))
        optimizer.tell(noise - costs)
    return optimizer.mean.tolist()


def test_default_algorithm_suits_the_task():
    assert select_algorithm(**ARM_SETTINGS) == "surrogate"
    assert select_algorithm() == "bpe"
    assert select_algorithm(**ARM_SETTINGS, space="full") == "bpe"
    assert select_algorithm(**ARM_SETTINGS, population=8) == "bpe"
    assert select_algorithm(tune={"/node": {"gain": None}}, ask=True) == "cautious"


@pytest.mark.parametrize(
    ("setting_overrides", "message"),
    [
        (ARM_SETTINGS | {"algorithm": "surrogate", "weighting": "bayes"}, "weighting is for"),
        ({"rank": 2}, "rank"),
    ],
)
def test_conflicting_settings_are_rejected(setting_overrides, message):
    with pytest.raises(BpeError, match=message):
        create_setup(**setting_overrides)


def test_sigma_does_not_expand_abruptly_on_robot():
    for is_on_robot in (True, False):
        optimizer = create_bpe(np.ones(9), np.full(9, 1e-3), budget=999, is_on_robot=is_on_robot)
        optimizer.tell(-(optimizer.ask() ** 2).sum(axis=1))
        assert (optimizer.sigma.max() < 1.5e-3) == is_on_robot


@pytest.mark.parametrize("budget", [12, 30, 100])
def test_small_budget_allows_min_iteration_count(budget):
    min_iteration_count = OptimizerFactoryConfig().min_iteration_count
    optimizer = create_bpe(np.zeros(9), np.ones(9), budget)
    assert len(optimizer.ask()) * optimizer.repeats <= budget / min_iteration_count


@pytest.mark.parametrize(
    ("setting_overrides", "message"),
    [
        ({"weighting": "paper", "repeats": 3}, "4 or more"),
        ({"weighting": "softmax", "kl": 1}, "no limit kl"),
        ({"population": 10_000}, "50,000,000"),
    ],
)
def test_invalid_optimizer_settings_are_rejected(setting_overrides, message):
    with pytest.raises(BpeError, match=message):
        create_bpe(np.zeros(9000), np.ones(9000), budget=10**6, **setting_overrides)


def test_observations_rescale_steps_without_changing_controller():
    space = create_network().get_search_space(np.random.default_rng(0))
    direct_block = space.find_blocks(space.mean)[0]
    optimizer = create_preconditioned_optimizer(
        space, BPE, space.mean, 1e-3 * space.sigma, direct_block
    )
    optimizer.tell(optimizer.ask()[:, -2])  # arbitrary returns, which move the mean
    initial_members = optimizer.get_ensemble()
    observations = np.random.default_rng(1).normal([5, 0, 0], [0.1, 1, 10], (2000, 3))
    optimizer.record_observations(observations)
    np.testing.assert_allclose(optimizer.get_ensemble(), initial_members, atol=1e-12)
    steps = (optimizer.ask() - optimizer.ask().mean(axis=0))[:, direct_block]
    effects = steps[:, :3].std(axis=0) * observations.std(axis=0)
    assert effects.max() < 2.5 * effects.min()  # without rescaling, the ratio is 100
    effect_at_mean = steps @ [*observations.mean(axis=0), 1]
    assert effect_at_mean.std() < effects.mean()


@pytest.mark.parametrize("component_name", ABLATED_OPTIMIZERS)
def test_config_disables_component_of_optimizer(component_name):
    ablated_config = TrainingConfig(optimizer=ABLATED_OPTIMIZERS[component_name])
    assert any(
        compute_final_mean(ablated_config, is_stochastic)
        != compute_final_mean(TrainingConfig(), is_stochastic)
        for is_stochastic in (True, False)
    )


def test_config_disables_whitening():
    network_config = NetworkConfig(conditioning=ConditioningConfig(damping_fraction=1e9))
    setup = create_setup(config=TrainingConfig(network=network_config))
    space = setup.problem.policy.get_search_space(np.random.default_rng(0))
    steps = np.random.default_rng(1).normal(size=(3, len(space.mean)))
    transformed_steps = space.create_preconditioner(space.mean, np.empty(0))(steps)
    np.testing.assert_allclose(transformed_steps, steps, atol=1e-6)


@pytest.mark.parametrize("is_stratified", [True, False])
def test_config_disables_stratified_conditions(is_stratified):
    initial_angles = []

    class RecordingEvaluator(QuadraticEvaluator):
        def evaluate_candidates(self, policy, candidates, conditions):
            initial_angles.append(conditions.position[0, 0])
            return super().evaluate_candidates(policy, candidates, conditions)

    setup = create_setup()
    config = TrainingConfig(trainer=TrainerConfig(has_stratified_conditions=is_stratified))
    trainer = Trainer(setup.problem, setup.optimizer, budget=100, seed=0, config=config)
    next(trainer.run_iterations(RecordingEvaluator()))
    assert (initial_angles[0] == -np.pi) == is_stratified
