"""The pendulum's dedicated loop against the general simulator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.kernels.pendulum_loop import PendulumModel, compute_pendulum_returns
from bpe_ros.settings import Settings
from bpe_ros.simulation.dynamics_model import DynamicsModel
from bpe_ros.simulation.simulator import Simulator
from bpe_ros.tasks import create_task


@pytest.mark.parametrize("kind", ["mlp", "linear"])
def test_returns_match_simulator_and_are_independent_of_batch(kind):
    task = create_task(Settings(policy=kind, mass=1.2, length=0.9)).limit_step_count(40)
    policy = task.create_policy()
    rng = np.random.default_rng(0)
    candidates = rng.normal(0, 0.3, (13, 2, policy.parameter_count))
    conditions = task.sample_conditions(rng, 3)
    model = PendulumModel(mass=1.2, length=0.9, gravity=10.0, control_period=0.05, step_count=40)

    def compute_returns(candidates):
        weights = policy.compute_weights(candidates)
        return compute_pendulum_returns(model, weights, conditions.position, conditions.velocity)

    returns = compute_returns(candidates)
    expected = Simulator(task, DynamicsModel()).evaluate_candidates(policy, candidates, conditions)
    assert_allclose(returns, expected.returns, rtol=1e-5)
    assert_array_equal(compute_returns(candidates[9:]), returns[9:])
