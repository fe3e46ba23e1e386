"""Kinematics and inverse dynamics against MuJoCo, and distributions of dynamics parameters."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from bpe_ros.core.errors import BpeError
from bpe_ros.robot.dynamics import get_inertia_tensor
from bpe_ros.robot.limbs import find_limb_symmetry
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.posterior import DynamicsPosterior
from bpe_ros.robot.prior import create_dynamics_prior
from bpe_ros.robot.rigid_body import RigidBodyDynamics
from test.support.robots import TWO_LINK_URDF
from test.support.scenes import load_example_robot, load_robot
from test.support.urdf_builder import create_joint, create_link, create_random_tree, create_urdf

SIGMA_SCALE = 0.4  # an arbitrary factor on the prior's standard deviations


@pytest.fixture(scope="module")
def panda_prior():
    return create_dynamics_prior(load_example_robot("reach"))


@pytest.mark.parametrize("seed", range(8))
def test_random_tree_matches_mujoco(seed):
    rng = np.random.default_rng(seed)
    urdf = create_random_tree(rng, 3 + 2 * seed)
    joint_names = rng.permutation(RobotModel(urdf).joint_names).tolist()
    passive_count = len(joint_names) // 3
    model = RobotModel(urdf, joint_names[passive_count:], joint_names[:passive_count])
    armature = np.full(model.joint_count, rng.choice([0, 0.02]))

    mujoco_model = mujoco.MjModel.from_xml_string(urdf)
    mujoco_model.dof_armature = armature
    mujoco_data = mujoco.MjData(mujoco_model)
    mujoco_joint_indices = [mujoco_model.joint(name).id for name in model.joint_names]
    for state_array in (mujoco_data.qpos, mujoco_data.qvel, mujoco_data.qfrc_applied):
        state_array[:] = rng.normal(0, 0.5, model.joint_count)
    mujoco.mj_forward(mujoco_model, mujoco_data)

    for joint in model.joints:
        transform = model.compute_link_transform(
            joint.child, mujoco_data.qpos[mujoco_joint_indices]
        )
        assert_allclose(transform[:3, 3], mujoco_data.body(joint.child).xpos, atol=1e-9)
    parameters = replace(model.tree.urdf_dynamics, armature=armature)
    efforts = RigidBodyDynamics(model.tree, parameters, gravity=9.81).compute_inverse_dynamics(
        mujoco_data.qpos[mujoco_joint_indices],
        mujoco_data.qvel[mujoco_joint_indices],
        mujoco_data.qacc[mujoco_joint_indices],
    )
    assert_allclose(efforts, mujoco_data.qfrc_applied[mujoco_joint_indices], atol=1e-5)


def test_mimic_joint_follows_leader_and_adds_inertia():
    mimic = '<mimic joint="to_a" multiplier="-1" offset="0.2"/>'
    urdf = create_urdf(
        create_link("a"),
        create_joint("a"),
        create_link("b"),
        create_joint("b", "a", xyz=(0, 0, 0.5), elements=mimic),
        '<link name="tip"/>',
        create_joint("tip", "b", "fixed", xyz=(0.3, 0, 0)),
    )
    model = RobotModel(urdf)
    expected = Rotation.from_euler("y", 1).apply([0, 0, 0.5])
    expected += Rotation.from_euler("y", 0.2).apply([0.3, 0, 0])
    assert_allclose(model.compute_link_transform("tip", np.ones(1))[:3, 3], expected, atol=1e-12)
    dynamics = RigidBodyDynamics(model.tree, model.tree.urdf_dynamics, gravity=0)
    # Link a has 0.02 kg m². Link b keeps its orientation, so only its 1 kg at 0.5 m contributes.
    assert dynamics.compute_mass_matrix(np.ones(1)).item() == pytest.approx(0.02 + 0.5**2)


def test_massless_links_are_rejected():
    robot = load_robot(urdf=TWO_LINK_URDF.replace("inertial>", "unknown>"))
    with pytest.raises(BpeError, match="shoulder moves no mass or inertia"):
        robot.rigid_body_dynamics.compute_effective_inertia(robot.home)


def test_quadruped_limb_symmetry_is_a_trot():
    robot = load_example_robot("walk")
    symmetry = find_limb_symmetry(robot.model, robot.home)
    # The legs are front right, front left, rear right and rear left, with three joints each.
    assert symmetry.is_antiphase == (False,) * 3 + (True,) * 6 + (False,) * 3
    assert symmetry.reference_indices == (0, 1, 2) * 4
    assert symmetry.signs == (1, 1, 1, -1, 1, 1) * 2


@given(seed=st.integers(0, 2**31), magnitude=st.floats(0, 4))
def test_prior_gives_physically_consistent_bodies(panda_prior, seed, magnitude):
    parameters = magnitude * np.random.default_rng(seed).uniform(-1, 1, panda_prior.parameter_count)
    dynamics = panda_prior.compute_dynamics(parameters)
    moments = np.linalg.eigvalsh(get_inertia_tensor(dynamics.inertial))
    assert (moments[:, 0] > 0).all()
    assert (moments[:, :2].sum(axis=1) >= moments[:, 2] - 1e-9).all()  # the triangle inequality
    assert (dynamics.friction >= 0).all()
    assert 0 <= dynamics.delay <= panda_prior.config.max_delay_s


def test_prior_mode_is_its_center(panda_prior):
    mode = panda_prior.create_scaled_posterior(SIGMA_SCALE).mode
    for key, expected_array in panda_prior.center.to_stored_arrays("").items():
        assert_allclose(mode.to_stored_arrays("")[key], expected_array, atol=1e-12)


def test_scaled_sigma_affects_only_the_named_field(panda_prior):
    parameters = np.ones(panda_prior.parameter_count)
    original = panda_prior.compute_dynamics(parameters)
    scaled = panda_prior.scale_sigmas(armature=0.5).compute_dynamics(parameters)
    assert_allclose(scaled.armature, original.armature / 2)
    assert_allclose(scaled.friction, original.friction)


def test_posterior_samples_are_selected_modulo_their_count(panda_prior):
    posterior = panda_prior.create_scaled_posterior(SIGMA_SCALE)
    selected = posterior.select_samples(np.array([3, posterior.sample_count + 5]))
    assert_array_equal(selected.inertial, posterior.samples.inertial[[3, 5]])
    assert_array_equal(selected.delay, posterior.samples.delay[[3, 5]])


def test_partly_batched_parameters_are_selected_and_broadcast(panda_prior):
    batch = panda_prior.center.scale_masses(np.array([1.0, 2.0, 3.0]))
    selected = batch.select_batch(np.array([2, 0]))
    assert selected.inertial.shape == (2, 7, 10)
    assert selected.damping.shape == (7,)
    broadcast = selected.broadcast_batch(2)
    assert_array_equal(broadcast.inertial, selected.inertial)
    assert broadcast.damping.shape == (2, 7)
    assert broadcast.delay.shape == (2,)


def test_posterior_keeps_stored_keys(panda_prior):
    posterior = panda_prior.create_scaled_posterior(SIGMA_SCALE)
    arrays = posterior.to_stored_arrays()
    field_keys = ["inertial", "damping", "friction", "rotor", "gain", "lag", "delay"]
    assert list(arrays) == [f"{prefix}.{key}" for prefix in ("best", "draws") for key in field_keys]
    assert arrays["draws.rotor"] is posterior.samples.armature
    assert DynamicsPosterior.from_stored_arrays(arrays).mode.armature is posterior.mode.armature
