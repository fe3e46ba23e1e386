"""Moves a robot's home to the start of its trajectory."""

from dataclasses import replace

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.robot.loading import load_scene
from bpe_ros.settings.tasks import CustomTaskSettings


def move_home(robot: CommandedRobot, start: Array, settings: CustomTaskSettings) -> CommandedRobot:
    """Return the robot whose home is the (driven,) `start`, within the position limits."""
    limits = robot.driven_limits
    home = robot.append_passive_positions(start.clip(limits.lower, limits.upper))
    return replace(robot, home=home, scene=load_scene(robot.model, home, settings))


def check_start(
    original_robot: CommandedRobot, moved_robot: CommandedRobot, has_home_setting: bool
) -> Fault | None:
    """Return a fault if the home of `moved_robot` collides, or homing cannot reach it.

    A scene excuses the contacts at its home, because the robot stands there. That is known only of
    the setting `home`. Without it, only contacts that no configuration avoids are excused.
    """
    start = moved_robot.home
    if not moved_robot.scene.can_collide:
        return None
    if not has_home_setting:
        return _check_initial_contacts(moved_robot)
    fault = original_robot.scene.check_planned_path(start[None], start=original_robot.home)
    if fault is not None:
        return fault
    home = start - moved_robot.limits.compute_displacement(start=original_robot.home, end=start)
    fault = moved_robot.scene.check_planned_path(np.array([home, start]), start=home)
    if fault is None:
        return None
    return Fault(
        FaultCode.RESET_FAILED,
        f"homing cannot reach its start from the setting home, as {fault} on the straight line "
        "between them; move the robot nearer to the start, and set home to that position",
    )


def _check_initial_contacts(robot: CommandedRobot) -> Fault | None:
    scene = robot.scene
    checker = scene.collision_checker
    selection = checker.selection
    config = scene.collision_config
    for pair in selection.all_pairs:
        distance = selection.home_separations[pair].distance
        if distance < config.collision_distance_m:
            fault = Fault(FaultCode.COLLISION, f"{pair[0]} collides with {pair[1]}")
        elif distance < scene.min_clearance and pair in selection.obstacle_pairs:
            message = f"{pair[0]} is closer to {pair[1]} than min_clearance"
            fault = Fault(FaultCode.CLEARANCE_LIMIT, message)
        else:
            continue
        if checker.can_exceed_distance(pair, max(distance, 0) + config.initial_contact_distance_m):
            advice = "if the robot does rest there, set home to the trajectory's start"
            return Fault(fault.code, f"{fault}; {advice}")
    return None
