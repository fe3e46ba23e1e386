"""Creates test robots, and runs system identification on logs."""

from bpe_ros.commands import get_command_interface
from bpe_ros.identification.pipeline import DEFAULT_IDENTIFICATION_CONFIG, identify_dynamics
from bpe_ros.recordings.recording import read_recording
from bpe_ros.robot.configurations import resolve_home
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.scene import Scene
from bpe_ros.robot.spec import RobotSpec
from test.support.arm_recordings import ARM_URDF, write_log


def create_robot(urdf=ARM_URDF, interface="effort", joints=None, passive=(), gravity=9.81):
    model = RobotModel(urdf, joints, passive)
    home = resolve_home(None, model.limits)
    return RobotSpec(
        model=model,
        scene=Scene(model, home),
        home=home,
        command_interface=get_command_interface(interface),
        control_period=0.02,
        gravity=gravity,
    )


def read_logs(robot, *logs, effort_scale=1.0):
    """Write `logs` as log0.csv, log1.csv and so on, and read the files as recordings."""
    paths = [write_log(f"log{index}.csv", log) for index, log in enumerate(logs)]
    return [read_recording(path, robot, effort_scale=effort_scale) for path in paths]


def identify_logs(*logs, config=DEFAULT_IDENTIFICATION_CONFIG, **robot_arguments):
    robot = create_robot(**robot_arguments)
    return identify_dynamics(robot, read_logs(robot, *logs), config=config)
