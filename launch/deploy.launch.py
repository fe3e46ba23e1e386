"""ros2 launch bpe_ros deploy.launch.py run_dir:=RUN [name:=value ...]"""

from launch import LaunchDescription

from bpe_ros.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("deploy")
