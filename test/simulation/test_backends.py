"""Both physics backends, against MuJoCo on random trees and against closed forms."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.commands import get_command_interface
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.scene import Scene
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.simulation.backends import create_backend
from bpe_ros.simulation.backends.base import BatchConditions
from bpe_ros.simulation.backends.compiled import CompiledBackend
from test.simulation.helpers import for_each_backend
from test.support.urdf_builder import create_joint, create_link, create_random_tree, create_urdf

TIME_STEP_S = 0.001
ROTOR_INERTIA_KG_M2 = 0.02
EFFORT_LIMIT_NM = 20  # the default of `create_joint`


def create_rotor(inertia=ROTOR_INERTIA_KG_M2, **joint_arguments):
    link = create_link("a", inertia=[inertia] * 3)
    return RobotModel(create_urdf(link, create_joint("a", **joint_arguments)))


def create_robot(model, interface="effort", gravity=9.81):
    home = np.zeros(model.joint_count)
    return RobotSpec(
        model=model,
        scene=Scene(model, home),
        home=home,
        command_interface=get_command_interface(interface),
        control_period=TIME_STEP_S,
        gravity=gravity,
    )


def simulate_commands(robot, backend_name, commands, position=0, velocity=0, **dynamics):
    """Apply (steps, driven) `commands`, and return samples whose arrays are (steps, joints)."""
    zeros = np.zeros((1, robot.joint_count))
    conditions = BatchConditions(
        position=zeros + position,
        velocity=zeros + velocity,
        dynamics=replace(robot.model.tree.urdf_dynamics, **dynamics),
    )
    with create_backend(robot, backend_name) as backend:
        backend.reset(conditions)
        batch_commands = np.transpose(commands)[None, :, :, None]  # one episode and one channel
        samples = backend.step(batch_commands.astype(float))
        assert_array_equal(backend.get_state().position, samples.position[..., -1])
    return replace(
        samples,
        position=samples.position[0].T,
        velocity=samples.velocity[0].T,
        effort=samples.effort[0].T,
    )


@for_each_backend
@pytest.mark.parametrize("seed", range(8))
def test_random_tree_moves_as_in_mujoco(backend_name, seed):
    rng = np.random.default_rng(seed)
    urdf = create_random_tree(rng, 3 + 2 * seed)
    joint_names = rng.permutation(RobotModel(urdf).joint_names).tolist()
    passive_count = len(joint_names) // 3
    robot = create_robot(RobotModel(urdf, joint_names[passive_count:], joint_names[:passive_count]))
    armature = rng.choice([0, 0.02]) * np.ones(robot.joint_count)
    position, velocity = rng.normal(0, 0.5, (2, robot.joint_count))
    commands = np.repeat(rng.normal(size=(30, robot.driven_count)), 10, axis=0)

    model = mujoco.MjModel.from_xml_string(urdf)
    model.opt.timestep = TIME_STEP_S
    model.dof_armature = armature
    mujoco_data = mujoco.MjData(model)
    mujoco_joint_indices = [model.joint(name).id for name in robot.joint_names]
    mujoco_data.qpos[mujoco_joint_indices] = position
    mujoco_data.qvel[mujoco_joint_indices] = velocity
    expected_positions = []
    for command in commands:
        mujoco_data.qfrc_applied[mujoco_joint_indices[: robot.driven_count]] = command
        mujoco.mj_step(model, mujoco_data)
        expected_positions.append(mujoco_data.qpos[mujoco_joint_indices])

    samples = simulate_commands(
        robot, backend_name, commands, position, velocity, armature=armature
    )
    assert_allclose(samples.position, expected_positions, atol=1e-6)


FIXED_LINKS = [create_link(index) + create_joint(index, "a", "fixed") for index in range(200)]


@for_each_backend
@pytest.mark.parametrize(
    ("elements", "inertia"),
    [
        ([create_link("a"), create_joint("a", axis=(0, 1, 1))], 0.02),
        ([create_link("a", inertia=(0.0333, 0.0667, 0.0333)), create_joint("a")], 0.0667),
        ([create_link("a"), create_joint("a"), *FIXED_LINKS], 4.02),
    ],
    ids=["unnormalized axis", "rounded disk", "many links"],
)
def test_inertia_matches_urdf(backend_name, elements, inertia):
    robot = create_robot(RobotModel(create_urdf(*elements)))
    samples = simulate_commands(robot, backend_name, np.full((10, 1), 0.5))
    assert samples.velocity[-1] == pytest.approx(0.5 / inertia * 10 * TIME_STEP_S)


@for_each_backend
@pytest.mark.parametrize("inertia", [0.02, 1e-7])
def test_coulomb_friction_holds_below_threshold_and_subtracts_above(backend_name, inertia):
    robot = create_robot(create_rotor(inertia, elements='<dynamics friction="5"/>'))
    sticking = simulate_commands(robot, backend_name, np.full((100, 1), 4.9))
    assert abs(sticking.position).max() < 1e-7 / inertia
    acceleration = 100
    sliding = simulate_commands(robot, backend_name, np.full((2, 1), 5 + inertia * acceleration))
    assert sliding.velocity[-1] == pytest.approx(2 * TIME_STEP_S * acceleration, rel=1e-3)
    coasting = simulate_commands(robot, backend_name, np.zeros((50, 1)), velocity=2)
    assert abs(coasting.velocity[-1]) < 1e-6


@for_each_backend
def test_damping_is_stable_for_small_inertia(backend_name):
    robot = create_robot(create_rotor(1e-7, elements='<dynamics damping="2"/>'))
    samples = simulate_commands(robot, backend_name, np.ones((20, 1)))
    assert samples.velocity[3:] == pytest.approx(0.5)  # the torque divided by the damping


@for_each_backend
def test_continuous_joint_reaches_high_speed(backend_name):
    wheel = create_rotor(0.001, kind="continuous", limit='effort="1" velocity="300"')
    samples = simulate_commands(create_robot(wheel), backend_name, np.ones((300, 1)))
    assert samples.velocity[-1] == pytest.approx(300)


@for_each_backend
def test_mimic_joint_adds_its_inertia(backend_name):
    mimic = '<mimic joint="to_a" multiplier="-1" offset="0.2"/>'  # so b does not rotate
    urdf = create_urdf(
        create_link("a"),
        create_joint("a"),
        create_link("b"),
        create_joint("b", "a", xyz=(0, 0, 0.5), elements=mimic),
    )
    robot = create_robot(RobotModel(urdf), gravity=0)
    samples = simulate_commands(robot, backend_name, np.ones((200, 1)))
    total_inertia = 0.02 + 0.5**2  # link a, and the 1 kg of link b at 0.5 m
    assert samples.velocity[-1] == pytest.approx(200 * TIME_STEP_S / total_inertia, rel=1e-3)


@for_each_backend
def test_effort_command_passes_through_delay_lag_and_gain(backend_name):
    samples = simulate_commands(
        create_robot(create_rotor()),
        backend_name,
        np.ones((200, 1)),
        delay=np.array(0.0205),
        lag=np.array([0.04]),
        gain=np.array([0.7]),
    )
    elapsed = np.maximum(TIME_STEP_S * np.arange(1, 201) - 0.0205, 0)
    assert_allclose(samples.effort[:, 0], 0.7 * (1 - np.exp(-elapsed / 0.04)), atol=0.005)


@for_each_backend
def test_position_servo_has_first_order_response(backend_name):
    robot = create_robot(create_rotor(), "position")
    samples = simulate_commands(robot, backend_name, np.full((200, 1), 0.01), lag=np.array([0.05]))
    time = TIME_STEP_S * np.arange(1, 201)
    assert_allclose(samples.position[:, 0], 0.01 * (1 - np.exp(-time / 0.05)), atol=1e-4)


@for_each_backend
def test_velocity_servo_saturates_at_effort_limit(backend_name):
    robot = create_robot(create_rotor(), "velocity")
    samples = simulate_commands(robot, backend_name, np.full((20, 1), 10))
    time = TIME_STEP_S * np.arange(1, 21)
    assert_allclose(
        samples.velocity[:, 0],
        np.minimum(EFFORT_LIMIT_NM / ROTOR_INERTIA_KG_M2 * time, 10),
        rtol=1e-6,
    )
    assert_allclose(samples.effort[[0, 8, 12], 0], [EFFORT_LIMIT_NM, EFFORT_LIMIT_NM, 0], atol=1e-5)


@for_each_backend
def test_joint_stops_at_end_stops(backend_name):
    robot = create_robot(create_rotor(limit='upper="0.1" effort="20" velocity="3"'))
    assert robot.limits.lower.tolist() == [0]
    samples = simulate_commands(robot, backend_name, np.repeat([[0.2], [-0.2]], 500, axis=0))
    # The end stops are 0.02 rad outside the position limits.
    assert_allclose(samples.position[[499, -1], 0], [0.12, -0.02], atol=0.003)


def test_open_loop_prediction_applies_preceding_commands_after_each_delay():
    robot = create_robot(create_rotor())
    delay_steps = np.array([0, 1, 3])
    conditions = BatchConditions(
        position=np.zeros((3, 1)),
        velocity=np.zeros((3, 1)),
        dynamics=replace(robot.default_dynamics, delay=TIME_STEP_S * delay_steps),
    )
    samples = CompiledBackend(robot).predict_open_loop(
        conditions, preceding_commands=np.ones((3, 1, 4, 1)), commands=np.zeros((3, 1, 5, 1))
    )
    assert_allclose(
        samples.velocity[:, 0, -1], delay_steps * TIME_STEP_S / ROTOR_INERTIA_KG_M2, atol=1e-12
    )


def test_pybullet_rejects_too_many_joints():
    mimic = '<mimic joint="to_a"/>'
    followers = [create_link(index) + create_joint(index, elements=mimic) for index in range(120)]
    robot = create_robot(RobotModel(create_urdf(create_link("a"), create_joint("a"), *followers)))
    with pytest.raises(BpeError, match="backend:=fast"):
        simulate_commands(robot, "pybullet", np.zeros((1, 1)))
