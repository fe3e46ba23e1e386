"""The metadata of an ONNX file: all that a program needs to run the policy without bpe_ros.

Values are strings, and lists and mappings are JSON.
"""

import json

import numpy as np

from bpe_ros.robot.limits import JointLimits
from bpe_ros.tasks.robot import RobotTask

UNITS = "SI: rad, rad/s and N m for a revolute joint; m, m/s and N for a prismatic joint"


def create_environment_metadata(task_name: str) -> dict[str, str]:
    """Return the metadata of a policy for the Gymnasium environment `task_name`."""
    usage = (
        f"Once a step, pass the flattened observation of the Gymnasium environment {task_name} "
        "as `observation`, and give `action` to the environment."
    )
    return {"usage": usage, "task": task_name, "joints": ""}


def create_tracker_metadata(task: RobotTask, task_name: str) -> dict[str, str]:
    """Return the metadata of a planned swing-up, which has a memory."""
    input_labels = [
        f"{name}/{quantity}" for quantity in ("position", "velocity") for name in task.joint_names
    ]
    metadata = create_robot_metadata(task, task_name, input_labels)
    metadata["usage"] += " `memory` is zeros at first, and then the previous `next_memory`."
    return metadata


def create_robot_metadata(
    task: RobotTask, task_name: str, input_labels: list[str]
) -> dict[str, str]:
    """Return the metadata of a policy for the robot of `task`.

    Args:
        task_name: the setting `task`, without a directory.
        input_labels: the meaning of each element of the observation.
    """
    robot = task.robot
    interface_name = robot.command_interface.name
    rate_hz = f"{1 / robot.control_period:.10g}"
    usage = (
        f"Run it at {rate_hz} Hz, starting at rest at `home`. `observation` holds the values that "
        f"`inputs` lists, and `action` the {interface_name} commands that `outputs` lists. The "
        "graph bounds each command, but does not enforce the position, speed and acceleration "
        "limits in `limits`: the program that runs it must."
    )
    output_labels = [f"{name}/{interface_name}" for name in robot.driven_limits.names]
    home = dict(zip(robot.joint_names, robot.home.tolist(), strict=True))
    return {
        "usage": usage,
        "task": task_name,
        "joints": ", ".join(robot.joint_names),
        "rate_hz": rate_hz,
        "interface": interface_name,
        "inputs": json.dumps(input_labels),
        "outputs": json.dumps(output_labels),
        "units": UNITS,
        "home": json.dumps(home),
        "limits": json.dumps(_collect_finite_limits(robot.limits)),
    }


def _collect_finite_limits(limits: JointLimits) -> dict[str, dict[str, float]]:
    limits_by_joint: dict[str, dict[str, float]] = {name: {} for name in limits.names}
    for limit_name, limit_values in limits.to_stored_arrays().items():
        for joint_name, limit in zip(limits.names, limit_values, strict=True):
            if np.isfinite(limit):
                limits_by_joint[joint_name][limit_name] = float(limit)
    return limits_by_joint
