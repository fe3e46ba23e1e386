"""URDF edits and motions that the tests of this package share."""

import numpy as np

from bpe_ros.core.trajectory import COMMAND, JOINT_POSITION, JOINT_VELOCITY, Trajectory
from bpe_ros.robot.joint_trajectory import create_linear_trajectory
from test.support.robots import TWO_LINK_URDF


def extend_urdf(elements, urdf=TWO_LINK_URDF):
    return urdf.replace("</robot>", f"{elements}</robot>")


def add_finger(elements, joint_kind="revolute"):
    return extend_urdf(
        f"""<link name="finger"/><joint name="grip" type="{joint_kind}">
        <parent link="hand"/><child link="finger"/>{elements}</joint>"""
    )


def add_command_range(interface_name, joint_name="elbow", **bounds):
    params = "".join(f'<param name="{name}">{value}</param>' for name, value in bounds.items())
    return extend_urdf(
        f"""<ros2_control name="arm"><joint name="{joint_name}">
        <command_interface name="{interface_name}">{params}</command_interface>
        </joint></ros2_control>"""
    )


def add_elbow_limit(attributes):
    return TWO_LINK_URDF.replace('effort="5"', f'effort="5" {attributes}')


def create_trajectory_to_goal(robot, goal):
    """Return a slow `JointTrajectory` along the line from home to `goal`."""
    start = robot.home[: robot.driven_count]
    return create_linear_trajectory(start, goal - start, np.ones(len(start)), robot.driven_limits)


def create_episodes(robot, goals, condition_count=1):
    """Return (goals, conditions) episodes of 2 s that track a cubic from home to each goal."""
    duration = 2
    time = np.arange(0, duration + 0.001, robot.control_period)  # includes the end time
    phase = time[:, None] / duration
    displacement = np.repeat(np.subtract(goals, robot.home)[:, None, None], condition_count, axis=1)
    position = robot.home + displacement * phase**2 * (3 - 2 * phase)
    signals = {
        JOINT_POSITION: position,
        JOINT_VELOCITY: displacement * 6 * phase * (1 - phase) / duration,
        COMMAND: position[..., 1:, : robot.driven_count].copy(),
    }
    return Trajectory(joint_names=robot.joint_names, time=time, signals=signals)


def find_collision(robot, goal):
    """Return the names of the first pair to collide on the line from home to `goal`, or None."""
    path = np.linspace(robot.home, goal, 20)
    return robot.scene.collision_checker.find_collisions(path[np.newaxis])[0]
