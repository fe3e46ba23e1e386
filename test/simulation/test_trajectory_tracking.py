"""The simulated trajectory tracker, with friction and with a load on passive joints."""

import mujoco
import pytest
from numpy.testing import assert_allclose

from test.simulation.helpers import (
    create_custom_task,
    for_each_backend,
    get_search_space,
    run_nominal_episode,
)
from test.support.urdf_builder import create_joint, create_link, create_urdf

DRIVEN_JOINT_COUNT = 4


def create_gimbal_urdf(passive_dynamics="", passive_limit=3.0):
    """Return an arm with yaw, pitch and two wrist joints, and a 0.5 kg load on a passive gimbal."""
    limit = 'lower="-3" upper="3" effort="100" velocity="20"'
    gimbal = {
        "elements": f"<dynamics {passive_dynamics}/>" if passive_dynamics else "",
        "limit": f'lower="-{passive_limit}" upper="{passive_limit}" effort="1" velocity="50"',
    }
    return create_urdf(
        create_link("yaw", 2.0),
        create_joint("yaw", axis=(0, 0, 1), limit=limit),
        create_link("pitch", 2.0, center=(0.25, 0, 0)),
        create_joint("pitch", "yaw", limit=limit),
        create_link("wrist", 0.1, [1e-4] * 3),
        create_joint("wrist", "pitch", xyz=(0.5, 0, 0), limit=limit),
        create_link("tool", 0.1, [1e-4] * 3),
        create_joint("tool", "wrist", axis=(1, 0, 0), xyz=(0, 0, -0.03), limit=limit),
        create_link("gimbal", 0.001, [1e-7] * 3),
        create_joint("gimbal", "tool", axis=(1, 0, 0), xyz=(0, 0, -0.1), **gimbal),
        create_link("load", 0.5, [2e-4] * 3, center=(0, 0, -0.3)),
        create_joint("load", "gimbal", **gimbal),
    )


def track_default_motion(backend_name, **setting_overrides):
    task = create_custom_task(policy="dmp", **setting_overrides)
    return run_nominal_episode(task, get_search_space(task).smooth_subspace.origin, backend_name)


def track_yaw_motion(backend_name, urdf):
    """Move only the yaw joint, so that the load swings and the other drives must hold position."""
    return track_default_motion(
        backend_name,
        urdf=urdf,
        passive=["to_gimbal", "to_load"],
        goal=[0.8, 0, 0, 0, 0, 0],
        duration=2,
        rate=400,
    )


@for_each_backend
@pytest.mark.parametrize(
    "dynamics_attributes", ['damping="1"', 'friction="0.5"', 'damping="10" friction="1"']
)
def test_tracker_compensates_damping_and_friction(backend_name, dynamics_attributes):
    urdf = create_urdf(
        create_link("a", 0.1, [1.4e-4] * 3),
        create_joint("a", elements=f"<dynamics {dynamics_attributes}/>"),
    )
    trajectory = track_default_motion(backend_name, urdf=urdf, goal=[0.3], duration=1)
    assert abs(trajectory.position[1:] - trajectory.command).max() < 0.002


@pytest.mark.slow
@for_each_backend
@pytest.mark.parametrize(
    "passive_dynamics", ["", 'damping="0.01"', 'friction="0.02"', 'friction="5"']
)
def test_idle_wrist_joints_remain_stationary(backend_name, passive_dynamics):
    trajectory = track_yaw_motion(backend_name, create_gimbal_urdf(passive_dynamics))
    tracking_error = trajectory.position[1:, :DRIVEN_JOINT_COUNT] - trajectory.command
    assert abs(tracking_error).max() < 0.002
    assert abs(trajectory.velocity[:, 1:DRIVEN_JOINT_COUNT]).max() < 0.01


@for_each_backend
def test_tracker_efforts_reproduce_load_motion_in_mujoco(backend_name):
    urdf = create_gimbal_urdf()
    trajectory = track_yaw_motion(backend_name, urdf)
    model = mujoco.MjModel.from_xml_string(urdf)
    model.opt.timestep = trajectory.time[1]
    mujoco_data = mujoco.MjData(model)
    expected_velocity = []
    for step, effort in enumerate(trajectory.effort):
        mujoco_data.qpos = trajectory.position[step]
        mujoco_data.qvel = trajectory.velocity[step]
        mujoco_data.qfrc_applied[:DRIVEN_JOINT_COUNT] = effort
        mujoco.mj_step(model, mujoco_data)
        expected_velocity.append(mujoco_data.qvel.copy())
    assert abs(trajectory.position[:, DRIVEN_JOINT_COUNT:]).max() > 0.05
    assert_allclose(trajectory.velocity[1:], expected_velocity, atol=1e-5)


@for_each_backend
def test_tracker_is_stable_when_load_hits_end_stops(backend_name):
    trajectory = track_yaw_motion(backend_name, create_gimbal_urdf(passive_limit=0.02))
    assert abs(trajectory.position[:, DRIVEN_JOINT_COUNT:]).max() > 0.02
    assert abs(trajectory.velocity).max() < 3
