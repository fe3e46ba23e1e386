"""`RobotBatch` on independent rotors, whose motion has a closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.kernels.external_drives import ExternalDrives
from bpe_ros.kernels.inverse_dynamics import InverseDynamics
from bpe_ros.kernels.limiter import LIMITER_LAWS, LimiterBounds, LimiterState
from bpe_ros.kernels.model import DriveMode
from bpe_ros.kernels.network import CompiledNetwork, JointFeature, ObservationTable
from bpe_ros.kernels.robot_batch import RobotBatch
from test.kernels.helpers import (
    CONTROL_PERIOD_S,
    ROTOR_INERTIA,
    SUBSTEP_COUNT,
    create_random_weights,
    create_rotor_dynamics,
    create_rotor_model,
    create_rotor_topology,
)

EPISODE_COUNT = 11  # more than one block of lanes, and not a whole number of them
ZERO_STATE = np.zeros((EPISODE_COUNT, 2))


def create_batch_at_rest(drive_mode=DriveMode.EFFORT, **dynamics_overrides):
    batch = RobotBatch(create_rotor_model(drive_mode))
    batch.reset(ZERO_STATE, ZERO_STATE, create_rotor_dynamics(**dynamics_overrides), ZERO_STATE)
    return batch


def test_episodes_use_separate_armature_and_delay():
    armature = np.random.default_rng(0).uniform(0, 0.1, (EPISODE_COUNT, 2))
    delay = CONTROL_PERIOD_S * np.linspace(0, 2.5, EPISODE_COUNT)
    batch = create_batch_at_rest(armature=armature, delay=delay)
    step_count = 10
    samples = batch.step(np.ones((EPISODE_COUNT, 2, step_count, 1)))
    expected = (step_count * CONTROL_PERIOD_S - delay[:, None]) / (ROTOR_INERTIA + armature)
    assert_allclose(samples.velocity[..., -1], expected)
    assert_array_equal(batch.velocity, samples.velocity[..., -1])


def test_preloaded_commands_act_after_delay_without_earlier_motion():
    batch = create_batch_at_rest(delay=np.array(2 * CONTROL_PERIOD_S))
    batch.preload_commands(np.ones((EPISODE_COUNT, 2, 2, 1)))
    assert_array_equal(batch.velocity, ZERO_STATE)
    samples = batch.step(np.zeros((EPISODE_COUNT, 2, 4, 1)))
    assert_allclose(samples.effort[0, 0], [1, 1, 0, 0], atol=1e-12)


def test_reset_clears_state_of_previous_batch():
    dynamics = create_rotor_dynamics(friction=np.full(2, 0.3), lag=np.full(2, 0.02))
    commands = np.random.default_rng(0).normal(size=(EPISODE_COUNT, 2, 20, 1))
    batch = RobotBatch(create_rotor_model())
    positions = []
    for _ in range(2):
        batch.reset(ZERO_STATE, ZERO_STATE, dynamics, ZERO_STATE)
        positions.append(batch.step(commands).position)
    assert_array_equal(*positions)


@pytest.mark.parametrize("drive_mode", LIMITER_LAWS, ids=lambda mode: mode.name)
def test_fused_rollout_matches_numpy_policy_and_limiter(drive_mode):
    weights = create_random_weights(np.random.default_rng(0), EPISODE_COUNT, 2, hidden_count=3)
    table = ObservationTable(joint_indices=(0, 1), features=(JointFeature.POSITION,) * 2)
    bounds = LimiterBounds(
        lower=np.full(2, -0.4),
        upper=np.full(2, 0.3),
        speed=np.full(2, 1.0),
        acceleration=np.full(2, 8.0),
        effort=np.full(2, 0.5),
        max_lead=np.full(2, 0.05),
        period=CONTROL_PERIOD_S,
    )
    step_count = 30
    policy = CompiledNetwork(weights, table)
    fused_samples = create_batch_at_rest(drive_mode).run_policy(policy, step_count, bounds)
    batch = create_batch_at_rest(drive_mode)
    state = LimiterState(command=ZERO_STATE, rate=ZERO_STATE, request=ZERO_STATE)
    for step in range(step_count):
        request = weights.compute_actions(batch.position[:, None])[:, 0]
        command = LIMITER_LAWS[drive_mode](bounds, request, batch.position, batch.velocity, state)
        rate = (command - state.command) / CONTROL_PERIOD_S
        state = LimiterState(command=command, rate=rate, request=request)
        batch.step(command[:, :, None, None])  # one step of one channel
        assert_allclose(fused_samples.command[..., step], command, atol=1e-7)
    assert_allclose(fused_samples.position[..., -1], batch.position, atol=1e-7)


def test_external_drives_apply_delayed_commands_in_episode_order():
    drives = ExternalDrives(create_rotor_model())
    dynamics = create_rotor_dynamics(delay=np.array(CONTROL_PERIOD_S))
    drives.reset(ZERO_STATE, ZERO_STATE, dynamics, ZERO_STATE)
    commands = np.random.default_rng(0).normal(size=(4, EPISODE_COUNT, 2, 1))
    zeros = ZERO_STATE.ravel()
    expected = zeros
    for command in commands:
        drives.send_commands(command)
        for _ in range(SUBSTEP_COUNT):
            forces = drives.compute_forces()
            assert forces.motors is None
            assert_allclose(forces.force, expected, atol=1e-12)
            assert_array_equal(drives.complete_substep(zeros, zeros, zeros), forces.force)
        expected = command.ravel()


def test_inverse_dynamics_broadcasts_arguments():
    inertial = create_rotor_dynamics().inertial
    inverse_dynamics = InverseDynamics(create_rotor_topology(), inertial, gravity=9.81)
    acceleration = np.random.default_rng(0).normal(size=(3, 5, 2))
    efforts = inverse_dynamics.compute_efforts(np.ones(2), np.ones((5, 2)), acceleration)
    assert_allclose(efforts, ROTOR_INERTIA * acceleration)
