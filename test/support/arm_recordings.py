"""MuJoCo recordings of two-joint arms whose dynamics differ from their URDFs.

A log is a dictionary with (rows,) `time`, and (rows, 2) `position`, `velocity`, `command` and
optionally `effort`.
"""

from functools import cache
from pathlib import Path

import mujoco
import numpy as np

from bpe_ros.recordings.episode_csv import format_csv
from test.support.robots import TWO_LINK_URDF

JOINT_NAMES = ("shoulder", "elbow")
ARM_URDF = """<robot name="arm">
  <link name="base"/>
  <link name="upper"><inertial><origin xyz="0 0 -0.25"/><mass value="2"/>
    <inertia ixx="0.04" iyy="0.04" izz="0.002" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <link name="fore"><inertial><origin xyz="0 0 -0.08"/><mass value="0.25"/>
    <inertia ixx="0.001" iyy="0.001" izz="0.0002" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="shoulder" type="continuous">
    <parent link="base"/><child link="upper"/><axis xyz="0 1 0"/>
    <limit effort="40" velocity="8"/><dynamics damping="0.2"/>
  </joint>
  <joint name="elbow" type="continuous">
    <parent link="upper"/><child link="fore"/><origin xyz="0 0 -0.5"/><axis xyz="0 1 0"/>
    <limit effort="10" velocity="8"/><dynamics damping="0.05"/>
  </joint>
</robot>"""
PHYSICS_STEP_S = 0.001
ARM_LOG_STEP_COUNT = 4000
STEPS_PER_ROW = 10
DELAY_STEP_COUNT = 15
SERVO_LAG_STEP_COUNT = 60
NOISE_SIGMAS = {"position": 3e-4, "velocity": 3e-3, "command": 0, "effort": 0.01}


def create_true_model(payload=0.0, gravity=9.81):
    """Return `ARM_URDF` in MuJoCo, with a 40% heavier upper arm and with Coulomb friction."""
    spec = mujoco.MjSpec.from_string(ARM_URDF.replace('mass value="2"', 'mass value="2.8"'))
    spec.option.timestep = PHYSICS_STEP_S
    spec.option.gravity = [0, 0, -gravity]
    if payload:
        inertia = [payload * 1e-3] * 3
        spec.body("fore").add_body(
            ipos=[0, 0, -0.25], mass=payload, inertia=inertia, explicitinertial=True
        )
    model = spec.compile()
    model.dof_frictionloss[:] = [0.2, 0.03]
    return model


def record_arm(interface="effort", payload=0.0, gravity=9.81, seed=0, with_efforts=False):
    """Return a noisy 4 s log of `create_true_model`, under effort or position commands."""
    cached_log = _simulate_arm(interface, payload, gravity, seed)
    log = {name: samples.copy() for name, samples in cached_log.items()}
    if not with_efforts:
        del log["effort"]
    return log


def record_two_link(seed, interface="effort", max_jitter_step_count=0, duration=4, amplitude=0.5):
    """Return a log of `TWO_LINK_URDF` with a heavier forearm, friction and a command delay."""
    model = mujoco.MjModel.from_xml_string(TWO_LINK_URDF)
    forearm_body_index = 2
    model.body_mass[forearm_body_index] *= 1.6
    model.dof_frictionloss[:] = 0.1
    model.opt.timestep = PHYSICS_STEP_S
    mujoco_data = mujoco.MjData(model)
    rng = np.random.default_rng(seed)
    phases = rng.uniform(0, 6, (2, 2))
    commands = [np.zeros(2)] * DELAY_STEP_COUNT
    servo_output = np.zeros(2)
    next_row_step = 0
    log = {"time": [], "position": [], "velocity": [], "command": []}
    for step in range(round(duration / PHYSICS_STEP_S)):
        if step >= next_row_step:
            time = step * PHYSICS_STEP_S
            ramp = min(1, time / 0.5)
            command = ramp * amplitude * np.sin(time * np.array([3, 7]) + phases).sum(axis=1)
            log["time"].append(time)
            log["position"].append(mujoco_data.qpos.copy())
            log["velocity"].append(mujoco_data.qvel.copy())
            log["command"].append(command)
            next_row_step += STEPS_PER_ROW + rng.integers(
                -max_jitter_step_count, max_jitter_step_count + 1
            )
        commands.append(command)
        if interface == "effort":
            mujoco_data.qfrc_applied[:] = commands[step]
            mujoco.mj_step(model, mujoco_data)
            continue
        servo_output += (commands[step] - servo_output) / SERVO_LAG_STEP_COUNT
        if interface == "velocity":
            mujoco_data.qvel[:] = servo_output
        else:
            mujoco_data.qvel[:] = (servo_output - mujoco_data.qpos) / PHYSICS_STEP_S
        mujoco_data.qpos[:] += mujoco_data.qvel * PHYSICS_STEP_S
    return {name: np.array(samples) for name, samples in log.items()}


def write_log(path, log):
    """Write `log` as a CSV file, and return its `Path`. A quantity may lack trailing joints."""
    columns = {"time": log["time"]}
    for quantity, samples in log.items():
        if quantity != "time":
            for joint_name, column in zip(JOINT_NAMES, samples.T, strict=False):
                columns[f"{joint_name}/{quantity}"] = column
    rows = np.column_stack(list(columns.values())).tolist()
    Path(path).write_text(format_csv(list(columns), rows))
    return Path(path)


def compute_gravity_torques(model):
    """Return the (configurations, joints) torques that hold a MuJoCo model against gravity."""
    mujoco_data = mujoco.MjData(model)
    torques = []
    for position in np.random.default_rng(0).uniform(-1.5, 1.5, (20, model.nq)):
        mujoco_data.qpos[:] = position
        mujoco.mj_forward(model, mujoco_data)
        torques.append(mujoco_data.qfrc_bias.copy())
    return np.array(torques)


@cache
def _simulate_arm(interface, payload, gravity, seed):
    """Return a log of PD control with gravity compensation, along a random sum of sinusoids."""
    model = create_true_model(payload, gravity)
    mujoco_data = mujoco.MjData(model)
    rng = np.random.default_rng(seed)
    frequencies = rng.uniform(0.8, 1.2, (2, 3)) * [1.5, 3.5, 6]
    phases = rng.uniform(0, 6, (2, 3))
    time = PHYSICS_STEP_S * np.arange(ARM_LOG_STEP_COUNT)
    sinusoids = np.sin(time[:, None, None] * frequencies + phases) @ [0.7, 0.3, 0.15]
    target = sinusoids * np.minimum(time, 1)[:, None] ** 2
    inertia = np.array([0.4, 0.003]) + payload * np.array([0.1, 0.04])
    commands = [np.zeros(2)] * DELAY_STEP_COUNT
    rows = []
    for step in range(len(time)):
        if step % STEPS_PER_ROW == 0:
            if interface == "position":
                command = target[step]
            else:
                error = target[step] - mujoco_data.qpos
                command = inertia * (60 * error - 8 * mujoco_data.qvel) + mujoco_data.qfrc_bias
            mean_effort = np.zeros(2)
            rows.append([mujoco_data.qpos.copy(), mujoco_data.qvel.copy(), command, mean_effort])
        commands.append(command)
        if interface == "position":
            error = commands[step] - mujoco_data.qpos
            effort = inertia * (2500 * error - 100 * mujoco_data.qvel) + mujoco_data.qfrc_bias
        else:
            effort = commands[step]
        mujoco_data.qfrc_applied[:] = effort
        mean_effort += effort / STEPS_PER_ROW
        mujoco.mj_step(model, mujoco_data)

    noisy_rows = rng.normal(rows, np.array(list(NOISE_SIGMAS.values()))[:, None])
    log = {name: noisy_rows[:, index] for index, name in enumerate(NOISE_SIGMAS)}
    return {"time": time[::STEPS_PER_ROW]} | log
