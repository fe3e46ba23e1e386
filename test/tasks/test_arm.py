"""The arm, against its equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.core.errors import BpeError
from bpe_ros.settings import Settings
from bpe_ros.tasks import create_task
from test.support.robots import REPOSITORY_ROOT


def create_arm(**setting_overrides):
    return create_task(Settings(task="arm", **setting_overrides))


def test_zero_weights_have_known_cost():
    returns = create_arm(end_cost=False).compute_ideal_returns(np.zeros((1, 1, 1000)))
    assert_allclose(-returns, 25_875_072, atol=1, rtol=0)


def test_cost_noise_is_independent_with_requested_sigma():
    arm = create_arm(joints=2, cost_noise=0.01)
    rng = np.random.default_rng(0)
    candidates = rng.normal(size=(40, 1, 200))
    conditions = arm.sample_conditions(rng, 40)
    returns = arm.add_return_noise(np.ones((40, 40)), candidates, conditions)
    assert returns.std() == pytest.approx(0.01, rel=0.06)
    standard_error = 0.01 / 40**0.5
    for axis in (0, 1):
        assert returns.mean(axis=axis).std() < 1.5 * standard_error
    assert_array_equal(
        arm.add_return_noise(np.ones((1, 40)), candidates[[7]], conditions), returns[[7]]
    )


def test_urdf_tip_matches_scored_tip():
    arm = create_arm(link_error=0.05, joint_offset=0.03, error_seed=3)
    positions = np.random.default_rng(0).normal(0, 0.5, (5, 10))
    tips = arm.compute_link_endpoints(positions)[:, -1]
    transforms = arm.robot.model.compute_link_transform("tip", positions)
    assert_allclose(transforms[:, :2, 3], tips, atol=1e-10)
    assert 0.002 < np.abs(tips - create_arm().compute_link_endpoints(positions)[:, -1]).max() < 0.1
    assert not arm.is_identifiable


def test_controller_model_lacks_payload():
    robot = create_arm(payload=1).robot
    true_masses = robot.default_dynamics.inertial[:, 0]
    modeled_masses = robot.nominal_dynamics.inertial[:, 0]
    assert true_masses.sum() == pytest.approx(3)  # the 2 kg arm and the payload
    assert modeled_masses.sum() == pytest.approx(2)


def test_shipped_urdf_is_default_arm():
    assert (REPOSITORY_ROOT / "urdf/arm.urdf").read_text() == create_arm().robot.model.urdf


@pytest.mark.parametrize(
    "setting_overrides",
    [{"joints": 1}, {"joints": 51}, {"joints": ["a"]}, {"policy": "mlp"}, {"error_seed": 1}],
)
def test_invalid_arm_is_rejected(setting_overrides):
    with pytest.raises(BpeError, match=next(iter(setting_overrides))):
        create_arm(**setting_overrides)
