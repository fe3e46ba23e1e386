"""`bpe deploy`: feedback on a robot whose state is known, a gait, and a library's targets."""

import signal
from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Float64MultiArray

import bpe_ros
from bpe_ros.app.library import build_library
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import FaultCode
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.process import EXIT_INTERRUPTED
from bpe_ros.ros.common.qos import LATCHED_QOS
from bpe_ros.ros.serialization.solution import encode_solution
from bpe_ros.ros.stack import create_deployment_stack
from bpe_ros.settings.loading import load_settings
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.controller_file import save_controller
from bpe_ros.storage.run_settings import load_command_settings
from bpe_ros.tasks import create_task
from test.ros.mock_robot import (
    JOINT_NAMES,
    POSITIONS,
    VELOCITIES,
    ConstantStatePublisher,
    create_effort_controller,
)
from test.support.robot_harness import PRIVATE_NAMESPACE, SIMULATED_ROBOT_ARGUMENTS, RobotHarness
from test.support.robots import EXAMPLES_DIRECTORY, LONG_TIMEOUTS, REWARD_CODE, write_task_files

TASK_CLASS_CODE = """\
import bpe_ros

class Reach(bpe_ros.Task):
    def reward(self, episode):
        return -abs(episode.position - self.goal).sum(axis=1)
"""
TARGET_REWARD_CODE = """\
import numpy as np

def reward(episode):
    error = episode.point("hand")[-1, :2] - episode.params["target"]
    return -100 * error @ error - 0.01 * np.mean(episode.velocity**2)
"""
LINK_LENGTH_M = 0.4

pytestmark = pytest.mark.slow


def learn_feedback_controller(**setting_overrides):
    task_file = write_task_files(duration=0.2, backend="fast", **LONG_TIMEOUTS, **setting_overrides)
    return bpe_ros.learn(task_file, episodes=40, run_dir="run").controller


def compute_expected_command(controller, has_velocity=True):
    velocity = list(VELOCITIES.values()) if has_velocity else [0, 0]
    return controller([*POSITIONS.values(), *velocity])


def compute_hand_position(joint_position):
    angles = np.cumsum(joint_position)
    return LINK_LENGTH_M * np.array([np.cos(angles).sum(), np.sin(angles).sum()])


def test_each_state_layout_gives_expected_command_and_reward_is_not_executed(probe, start_bpe):
    marker_path = Path("executed").absolute()
    controller = learn_feedback_controller(code=f"open({str(marker_path)!r}, 'w')\n{REWARD_CODE}")
    marker_path.unlink()
    robot = RobotHarness(probe)
    state_publisher = ConstantStatePublisher(probe)
    create_effort_controller(probe, "forward_effort_controller", ["elbow", "shoulder"])
    robot.process = start_bpe("deploy", "run")
    for joint_groups, options in [
        ([["elbow", "shoulder"]], {}),
        ([["finger", "elbow", "wheel", "shoulder"]], {}),
        ([["elbow"], ["shoulder", "finger"]], {"qos": qos_profile_sensor_data}),
        ([JOINT_NAMES], {"shoulder_revolution_count": -3}),
        ([JOINT_NAMES], {"velocity_scale": None}),
    ]:
        state_publisher.start(*joint_groups, **options)
        robot.arm()
        robot.wait_for_motion()
        has_velocity = state_publisher.velocity_scale is not None
        expected_command = compute_expected_command(controller, has_velocity)
        reordered_command = expected_command[::-1]  # the controller lists the elbow first
        assert robot.last_command == pytest.approx(reordered_command, abs=1e-6), options
        robot.expect_zero_command_stop(FaultCode.STATE_STALE, state_publisher.stop)
    robot.wait_until(
        lambda: robot.get_diagnostics("/bpe/controller").fault_code is FaultCode.STATE_STALE
    )
    assert robot.get_diagnostics("/bpe/controller").level == DiagnosticStatus.WARN
    robot.process.send_signal(signal.SIGINT)
    robot.wait_for_exit(EXIT_INTERRUPTED)
    assert not marker_path.exists()


def test_trusted_task_follows_learner_and_second_guard_is_refused(probe, start_bpe, start_node):
    policy = learn_feedback_controller(code=TASK_CLASS_CODE, task="rewards:Reach").policy
    robot = RobotHarness(probe)
    state_publisher = ConstantStatePublisher(probe)
    state_publisher.start(JOINT_NAMES)
    create_effort_controller(probe, "forward_effort_controller", JOINT_NAMES)
    learner_publisher = probe.create_publisher(Float64MultiArray, "/other/controller", LATCHED_QOS)
    arguments = ["follow:=/other/controller", "armed:=true", "trust_code:=true"]
    robot.process = start_bpe("deploy", "run", *arguments)
    robot.wait_until(
        lambda: robot.get_diagnostics("/bpe/controller").fault_code is FaultCode.PEER_MISSING
    )
    assert not robot.commands

    for members in (np.zeros((1, policy.parameter_count)), np.ones((2, policy.parameter_count))):
        solution = Solution(policy, members)
        learner_publisher.publish(encode_solution(solution, JOINT_NAMES))
        expected_command = pytest.approx(compute_expected_command(Controller(solution)))
        robot.wait_until(lambda expected=expected_command: robot.last_command == expected)
    robot.wait_until(lambda: robot.get_diagnostics("/bpe/controller").level == DiagnosticStatus.OK)

    # The velocity is both over the limit and inconsistent with the constant position.
    state_publisher.velocity_scale = 200
    robot.wait_until(lambda: robot.status.stop_count == 1)
    assert robot.status.fault_code in (FaultCode.SPEED_LIMIT, FaultCode.STATE_INCONSISTENT)
    assert "shoulder" in robot.status.message
    robot.wait_for_zero_command()

    state_publisher.velocity_scale = 1
    start_node("guard", config="task.yaml", namespace="/second", armed=True)
    robot.wait_until(
        lambda: robot.get_diagnostics("/second/guard").fault_code is FaultCode.GUARD_CONFLICT
    )
    robot.assert_no_motion()


def test_periodic_gait_continues_after_its_episode(probe, start_bpe):
    """The motion is a squat, since command delays on a loaded machine can destabilize a walk."""
    task_file = EXAMPLES_DIRECTORY / "walk/walk.yaml"
    controller = bpe_ros.learn(task_file, episodes=20, duration=1.2, run_dir="run").controller
    coefficients = np.zeros((5, 4, 3))  # (Fourier terms, legs, joints of a leg)
    coefficients[1] = 0, 0.1, -0.2  # the first sine's amplitudes in rad: hip, thigh and knee
    log_frequency_factor = np.log(0.5)
    members = np.append(coefficients, log_frequency_factor)[np.newaxis]  # one member
    save_controller(Controller(Solution(controller.policy, members)), Path("run/controller.npz"))
    quadruped = create_task(load_settings(task_file)).robot
    trunk_pose = quadruped.scene.compute_initial_poses(quadruped.home)[0]
    squat_threshold_m = trunk_pose[2] - 0.01  # 1 cm below the standing height
    min_upright_height_m = 0.2
    robot = RobotHarness(probe)
    poses = probe.record_topic(PoseStamped, f"{PRIVATE_NAMESPACE}/trunk/pose")
    robot.process = start_bpe("deploy", "run", "sim_pace:=0.5", *SIMULATED_ROBOT_ARGUMENTS)

    def count_height_crossings():
        heights = np.array([message.pose.position.z for message in poses])
        return np.count_nonzero(np.diff(heights > squat_threshold_m))

    robot.wait_until(lambda: count_height_crossings() > 6)  # three squats outlast the episode
    assert poses[-1].pose.position.z > min_upright_height_m
    assert robot.call_service("stop").success


def test_deployed_library_executes_targets_from_service_and_topic(probe, start_bpe):
    task_file = write_task_files(
        code=TARGET_REWARD_CODE,
        goal="free",
        home=[0, 1],
        params={"target": [0.3, 0.5]},
        vary={"params.target": [[0.25, 0.4], [0.4, 0.6]]},
        backend="fast",
        duration=1.5,
        homing_speed=2,
    )
    build_library(load_settings(task_file, {"tasks": 24, "episodes": 2400, "run_dir": "library"}))

    def create_stack_for_target(target):
        overrides = {"run_dir": "library", "params.target": target, "namespace": "/unused"}
        return create_deployment_stack(load_command_settings("deploy", None, overrides))

    assert not create_stack_for_target([0.3, 0.5]).settings.wait_for_targets
    with pytest.raises(BpeError, match=r"\[0.1, 0.5\] is outside"):
        create_stack_for_target([0.1, 0.5])

    def request_target(target):
        parameters = [Parameter("target", value=target).to_parameter_msg()]
        service_name = "/bpe/set_target"
        return probe.call_service(
            SetParametersAtomically, service_name, parameters=parameters
        ).result

    def assert_hand_reaches(target, motion_count):
        robot.wait_until(lambda: robot.process.output.count("the motion is done") == motion_count)
        np.testing.assert_allclose(compute_hand_position(robot.position), target, atol=0.005)

    robot = RobotHarness(probe)
    robot.record_states(f"{PRIVATE_NAMESPACE}/joint_states")
    target_publisher = probe.create_publisher(Float64MultiArray, "/bpe/target", 1)
    robot.process = start_bpe("deploy", "library", *SIMULATED_ROBOT_ARGUMENTS)
    robot.wait_until(lambda: robot.get_diagnostics("/bpe/controller").level == DiagnosticStatus.OK)
    robot.wait_until(target_publisher.get_subscription_count)
    assert "[0.9, 0.5] is outside" in request_target([0.9, 0.5]).reason
    assert request_target([0.25, 0.55]).successful
    assert_hand_reaches([0.25, 0.55], motion_count=1)
    target_publisher.publish(Float64MultiArray(data=[0.38, 0.42]))
    assert_hand_reaches([0.38, 0.42], motion_count=2)
    robot.call_service("stop")
    robot.wait_until(
        lambda: robot.get_diagnostics("/bpe/controller").fault_code is FaultCode.STOP_REQUESTED
    )
    assert not request_target([0.3, 0.5]).successful
