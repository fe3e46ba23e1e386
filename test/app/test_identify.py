"""`bpe identify`: its settings, its motions, and whole runs on a robot in virtual time."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import bpe_ros
from bpe_ros import BpeError
from bpe_ros.app.identify import fit_session
from bpe_ros.core.faults import FaultCode
from bpe_ros.core.trajectory import JOINT_EFFORT
from bpe_ros.identification.checks.faults import FitFaultCode, ImplausibleFitError
from bpe_ros.identification.excitation.design import design_excitation
from bpe_ros.robot.joint_trajectory import create_spline_trajectory
from bpe_ros.storage.episode_log import read_episode_entries
from bpe_ros.storage.run_recording import read_fit_recording
from bpe_ros.storage.run_settings import load_command_settings
from bpe_ros.tasks import create_task
from bpe_ros.training.session import open_session
from test.app.report_parser import ParsedReport
from test.support.commands import run_bpe
from test.support.robots import LONG_TIMEOUTS, write_task_files
from test.support.virtual_robot import VirtualRobot

LIMIT = '<limit effort="40" velocity="2" lower="-2" upper="2"/>'
LINK_BOX = (
    '<collision><origin xyz="0.2 0 0"/><geometry><box size="0.3 0.04 0.04"/></geometry></collision>'
)
INERTIAL = (
    '<inertial><origin xyz="0.2 0 0"/><mass value="1"/>'
    '<inertia ixx="0.001" iyy="0.015" izz="0.015" ixy="0" ixz="0" iyz="0"/></inertial>'
)
# At 0, the arm is horizontal at a height of 0.3 m. Positive angles lower it.
PITCH_ARM_URDF = f"""<robot name="pitch">
  <link name="base"/>
  <link name="upper">{INERTIAL}{LINK_BOX}</link>
  <link name="fore">{INERTIAL}{LINK_BOX}</link>
  <link name="hand"/>
  <joint name="shoulder" type="revolute">
    <parent link="base"/><child link="upper"/><origin xyz="0 0 0.3"/><axis xyz="0 1 0"/>{LIMIT}
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper"/><child link="fore"/><origin xyz="0.4 0 0"/><axis xyz="0 1 0"/>{LIMIT}
  </joint>
  <joint name="flange" type="fixed">
    <parent link="fore"/><child link="hand"/><origin xyz="0.4 0 0"/>
  </joint>
</robot>"""
QUICK_SETTINGS = {"duration": 6, "rate": 50, "run_dir": "run", "sim_robot": True}


def load_identify_settings(file_values=None, urdf=PITCH_ARM_URDF, **overrides):
    """Return the settings for a user's task file that has `file_values`."""
    return load_command_settings("identify", write_task_files(urdf, **file_values or {}), overrides)


def design_paths(**arguments):
    task = create_task(load_identify_settings(duration=12, **arguments))
    return task.robot, design_excitation(task.robot, task.step_count, task.reach, seed=0).paths


def run_episodes(settings, prepare_robot=lambda robot: None):
    """Run the remaining episodes, and return the session."""
    with open_session(settings) as session:
        robot = VirtualRobot(session.settings)
        prepare_robot(robot)
        session.learn(robot.evaluator)
    return session


def test_task_file_supplies_only_its_robot_scene_and_limits():
    file_values = {
        "policy": "mlp",
        "reach": 3,
        "duration": 1,
        "rate": 500,
        "backend": "fast",
        "episodes": 500,
        "max_speed": 1,
        "objects": {
            "cup": {"sphere": 0.03, "at": [1, 0, 0], "mass": 0.1},
            "ball": {"sphere": 0.03, "link": "hand", "mass": 0.1, "release": 0.5},
        },
        "may_touch": {"cup": ["robot"], "upper": ["fore", "ball"]},
    }
    settings = load_identify_settings(file_values)
    task = create_task(settings)
    assert settings.is_on_robot and not settings.armed
    assert (task.reach, task.time[-1], task.robot.control_period) == (0.5, 30, 1 / 250)
    assert task.robot.limits.speed.tolist() == [1, 1]
    assert list(task.robot.scene.objects) == list(task.robot.scene.obstacle_names) == ["cup"]
    assert task.robot.scene.allowed_collisions == {"upper": ["fore"]}
    assert load_identify_settings(file_values, reach=0.2).reach == 0.2


@pytest.mark.parametrize(
    ("overrides", "expected_text"),
    [
        ({"goal": [1, 1]}, "goal would have no effect"),
        ({"episodes": 10}, "episodes would have no effect"),
        ({"backend": "fast"}, "backend would have no effect"),
        ({"recordings": ["log.csv"]}, "recordings would have no effect"),
        ({"duration": 2}, "duration is 2"),
        ({"passive": ["elbow"]}, "passive joint elbow"),
        ({"tool": "gripper"}, "no link gripper"),
        ({"max_effort": 5}, "shoulder needs an effort of 7.85"),
        ({"reach": 0.01}, "no motion of shoulder"),
        ({"effort_scale": [1, 2, 3]}, "effort_scale"),
    ],
)
def test_bad_input_is_refused_before_a_file_is_written(overrides, expected_text):
    with pytest.raises(BpeError, match=expected_text):
        run_episodes(load_identify_settings(**QUICK_SETTINGS | overrides))
    assert not Path("run").exists()


def test_motions_keep_the_limits_and_clear_the_table_and_the_objects():
    ceiling = {"box": [4, 4, 0.1], "at": [0, 0, 0.8]}
    robot, paths = design_paths(objects={"ceiling": ceiling}, reach=1, max_acceleration=1.5)
    assert (paths[:, [0, -1]] == robot.home).all()
    for path in paths:
        trajectory = create_spline_trajectory(path, robot.control_period, robot.limits)
        assert robot.check_trajectory(trajectory) is None
    hand_height = 0.3 - 0.4 * np.sin(paths[..., 0]) - 0.4 * np.sin(paths.sum(axis=-1))
    assert 0.15 < hand_height.min() < hand_height.max() < 0.75 - 0.15  # 0.2 of the arm's length
    assert np.ptp(paths, axis=1).min() > 0.1
    slow_speed, fast_speed, _ = abs(np.diff(paths, axis=1)).mean(axis=(1, 2))
    assert slow_speed < 0.5 * fast_speed
    assert abs(paths[2] - paths[1]).max() > 0.1


def test_fast_motion_is_sent_to_the_guard_in_slices_of_bounded_travel():
    robot, paths = design_paths()
    trajectory = create_spline_trajectory(paths[1], robot.control_period, robot.limits)
    slices = [trajectory.position[rows] for rows in trajectory.list_request_slices()]
    assert np.array_equal(np.concatenate(slices), trajectory.position)
    assert max(abs(np.diff(position, axis=0)).sum() for position in slices) < 2.1


def test_robot_without_shapes_clears_the_table():
    robot, paths = design_paths(urdf=PITCH_ARM_URDF.replace(LINK_BOX, ""), reach=1.5)
    for link_name in ("fore", "hand"):
        assert robot.model.compute_link_transform(link_name, paths)[..., 2, 3].min() > 0.03


@pytest.mark.slow
def test_run_writes_a_model_with_the_payload_and_the_friction():
    settings = load_identify_settings(sim_payload=0.5, sim_friction=0.01, **QUICK_SETTINGS)
    fit_session(run_episodes(settings))
    stored_values = yaml.safe_load(Path("run/dynamics.yaml").read_text())
    lower, upper = stored_values["payloads"]["hand"]["mass"]["interval"]
    assert 0.2 < lower < 0.5 < upper < 0.8
    assert stored_values["joints"]["elbow"]["friction"]["value"] == pytest.approx(0.4, rel=0.1)
    gravity_torque = -9.81 * np.array([0.2 + 0.6 + 0.5 * 0.8, 0.2 + 0.5 * 0.4])
    efforts = bpe_ros.load_model("run").compute_efforts(*np.zeros((3, 1, 2)))
    assert efforts[0] == pytest.approx(gravity_torque, rel=0.01)
    assert "shoulder: RMS error" in Path("run/report.html").read_text()
    assert ParsedReport("run/report.html").get_row("elbow: friction")[-1] == "the recordings"
    with pytest.raises(BpeError, match="report of a fit"):
        run_bpe("report", "run")

    shutil.move("run", "moved")
    run_bpe("fit", "recordings:=[moved]", "run_dir:=refit")
    assert yaml.safe_load(Path("refit/dynamics.yaml").read_text()) == stored_values
    run_bpe("check", "task.yaml", "policy:=dmp", "model:=moved")


@pytest.mark.slow
def test_failed_motion_is_repeated_on_resume_and_omitted_from_the_fit():
    def shift_position_in_second_episode(robot):
        def shift_position(position):
            if len(robot.episode_start_times) < 2:
                return position
            return position + 0.3 * (robot.time - robot.episode_start_times[-1])

        robot.signal_overrides["joint/position"] = shift_position

    settings = load_identify_settings(**QUICK_SETTINGS)
    with pytest.raises(BpeError, match="the fast motion failed"):
        run_episodes(settings, shift_position_in_second_episode)
    resumed_settings = load_command_settings("identify", None, {"run_dir": "run", "resume": True})
    session = run_episodes(resumed_settings)
    recording = read_fit_recording(Path("run"), session.problem.task.robot, session.settings)
    assert len(recording.trajectories) == 3
    fault_codes = [entry.fault and entry.fault.code for entry in read_episode_entries(Path("run"))]
    assert fault_codes == [None, FaultCode.TRACKING_ERROR, None, None]
    assert run_episodes(resumed_settings).trainer.episode_count == 4


@pytest.mark.slow
def test_heavy_payload_ends_the_run_after_the_slow_episode():
    settings = load_identify_settings(max_effort=20, **QUICK_SETTINGS)

    def add_effort(robot):
        robot.signal_overrides[JOINT_EFFORT] = lambda effort: effort - [11, 0]

    with pytest.raises(BpeError, match="in shoulder, whose limit is 20"):
        run_episodes(settings, add_effort)
    assert len(read_episode_entries(Path("run"))) == 1


@pytest.mark.slow
def test_validation_motion_that_is_predicted_poorly_gives_no_model():
    def add_effort_in_last_episode(robot):
        def add_effort(effort):
            return effort * (1.2 if len(robot.episode_start_times) == 3 else 1)

        robot.signal_overrides[JOINT_EFFORT] = add_effort

    session = run_episodes(load_identify_settings(**QUICK_SETTINGS), add_effort_in_last_episode)
    with pytest.raises(ImplausibleFitError) as error_info:
        fit_session(session)
    assert error_info.value.faults["run"].code is FitFaultCode.INCONSISTENT
    assert not Path("run/model.npz").exists()


@pytest.mark.slow
def test_command_runs_the_nodes(start_bpe, ros_domain):
    Path("arm.urdf").write_text(PITCH_ARM_URDF)
    setting_values = QUICK_SETTINGS | LONG_TIMEOUTS | {"sim_pace": 4, "armed": True}
    arguments = [f"{name}:={value}" for name, value in setting_values.items()]
    output = start_bpe("identify", "urdf:=arm.urdf", *arguments).wait_for_exit()
    assert "will take about" in output
    assert "Payload on hand, in addition to the URDF: none detected" in output
    assert bpe_ros.load_model("run").interface == "trajectory"
