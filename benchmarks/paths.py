"""The directories of the repository that benchmarks read and write."""

from pathlib import Path

REPOSITORY_DIRECTORY = Path(__file__).parents[1]
EXAMPLES_DIRECTORY = REPOSITORY_DIRECTORY / "examples"
PANDA_DIRECTORY = EXAMPLES_DIRECTORY / "panda"
IMAGE_DIRECTORY = REPOSITORY_DIRECTORY / "docs/images"
PENDULUM_URDF_PATH = REPOSITORY_DIRECTORY / "urdf/pendulum.urdf"
REWARDS_PATH = REPOSITORY_DIRECTORY / "benchmarks/rewards.py"
BENCHMARK_ROBOT_DIRECTORY = REPOSITORY_DIRECTORY / "benchmarks/robots"
