"""ros2 launch bpe_ros learn.launch.py [config:=FILE] [name:=value ...]"""

from launch import LaunchDescription

from bpe_ros.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("learn")
