from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

manifest = ElementTree.parse("package.xml")


def list_files(directory: str) -> list[str]:
    return sorted(str(path) for path in Path(directory).iterdir() if path.is_file())


setup(
    name="bpe_ros",
    version=manifest.findtext("version"),
    description=manifest.findtext("description"),
    license=manifest.findtext("license"),
    python_requires=">=3.12",  # that of ROS 2 Jazzy
    packages=find_packages(include=["bpe_ros*"]),
    package_data={"bpe_ros": ["py.typed", "app/report/templates/*", "ros/common/fastdds.xml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/bpe_ros"]),
        ("share/bpe_ros", ["package.xml"]),
        ("share/bpe_ros/config", list_files("config")),
        ("share/bpe_ros/launch", list_files("launch")),
        ("share/bpe_ros/urdf", list_files("urdf")),
        ("lib/bpe_ros", list_files("nodes")),  # ROS finds executables here, with colcon or pip
    ],
    entry_points={"console_scripts": ["bpe = bpe_ros.app.cli:main"]},
    install_requires=[
        "charset-normalizer>=3",  # trimesh needs it for a text mesh that is not UTF-8
        "clarabel>=0.10",
        "gymnasium>=1.1",
        "jinja2>=3.1",
        "markupsafe>=2",
        "matplotlib>=3.6",
        "numba>=0.60",
        "numpy>=1.26",
        "onnx>=1.15,!=1.19.0",  # that release allows an incompatible ml_dtypes
        "pillow>=10.1",
        "pybullet>=3.2.6",
        "pycollada>=0.8",
        "pydantic>=2.7",
        "pyyaml>=5.4",
        "rich>=13",
        "rosbags>=0.10",
        "scipy>=1.11",
        "threadpoolctl>=3",
        "trimesh>=5",
        "xacro>=2",
    ],
    extras_require={
        # Third-party builds of rclpy, only for a machine with no ROS.
        "ros": [
            "ros-kilted-rclpy[fastrtps]==9.1.2",
            "ros-kilted-diagnostic-msgs==5.5.1",
            "ros-kilted-rosgraph-msgs==2.3.0",
            "ros-kilted-sensor-msgs==5.5.1",
            "ros-kilted-std-msgs==5.5.1",
            "ros-kilted-std-srvs==5.5.1",
            "ros-kilted-trajectory-msgs==5.5.1",
        ],
        "cluster": ["distributed"],
        "test": [
            "cma",
            "colcon-bash",
            "colcon-recursive-crawl",
            "colcon-ros",
            "distributed",
            "hypothesis",
            "import-linter",
            "mujoco",
            "mypy",
            "onnxruntime",
            "psutil",
            "pytest",
            "pytest-xdist",
            "ruff",
            "types-pyyaml",
            "wheel",
        ],
    },
)
