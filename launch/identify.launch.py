"""ros2 launch bpe_ros identify.launch.py [config:=FILE] [name:=value ...]"""

from launch import LaunchDescription

from bpe_ros.ros.launch_description import create_launch_description


def generate_launch_description() -> LaunchDescription:
    return create_launch_description("identify")
