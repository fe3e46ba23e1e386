"""The package as users install it, run from another directory."""

import shutil
import stat
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import bpe_ros
from test.support.robots import REPOSITORY_ROOT

pytestmark = pytest.mark.slow
needs_launch = pytest.mark.skipif(not find_spec("ros2launch"), reason="launch is not installed")

SOURCE_FILES = ["setup.py", "package.xml"]
SOURCE_DIRECTORIES = ["bpe_ros", "config", "launch", "nodes", "resource", "urdf"]
SHORT_RUN_ARGUMENTS = "episodes:=300 seed:=1 run_dir:=run"


def copy_source_tree(destination):
    destination.mkdir(parents=True)
    for name in SOURCE_FILES:
        shutil.copy(REPOSITORY_ROOT / name, destination)
    for name in SOURCE_DIRECTORIES:
        shutil.copytree(REPOSITORY_ROOT / name, destination / name)
    return destination


def copy_kernel_cache(prefix):
    """Give the package under `prefix` the compiled kernels, which are valid for equal sources."""
    (kernels_directory,) = prefix.glob("lib/python*/site-packages/bpe_ros/kernels")
    cache_directory = kernels_directory / "__pycache__"
    cache_directory.mkdir(exist_ok=True)
    for path in REPOSITORY_ROOT.glob("bpe_ros/kernels/__pycache__/*.nb[ci]"):
        shutil.copy(path, cache_directory)


@pytest.fixture(scope="module")
def colcon_install_directory(tmp_path_factory):
    """The result of `colcon build`, whose sources have been deleted."""
    pytest.importorskip("colcon_ros")
    workspace = tmp_path_factory.mktemp("workspace")
    source_directory = copy_source_tree(workspace / "src/bpe_ros")
    subprocess.run([sys.executable, "-m", "colcon", "build"], cwd=workspace, check=True)
    shutil.rmtree(source_directory)
    copy_kernel_cache(workspace / "install/bpe_ros")
    return workspace / "install"


@pytest.fixture
def start_shell(start_process, ros_domain, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    return lambda script: start_process("bash", "-c", script)


@pytest.fixture
def start_in_workspace(colcon_install_directory, start_shell):
    """Return a function that starts a command in a shell that has sourced the colcon build."""
    setup_path = colcon_install_directory / "setup.bash"
    return lambda command: start_shell(f"source {setup_path} && exec {command}")


def test_executables_of_a_colcon_build_learn_together(colcon_install_directory, start_in_workspace):
    prefix = colcon_install_directory / "bpe_ros"
    process = start_in_workspace("python -c 'import bpe_ros; print(bpe_ros.__file__)'")
    assert process.wait_for_exit().startswith(str(prefix))
    assert (prefix / "share/bpe_ros/launch/learn.launch.py").is_file()
    start_in_workspace(f"{prefix}/lib/bpe_ros/runner")
    ros_arguments = "--ros-args -p episodes:=300 -p run_dir:=run"
    start_in_workspace(f"{prefix}/lib/bpe_ros/learner {ros_arguments}").wait_for_exit()
    process = start_in_workspace(f"{prefix}/bin/bpe evaluate run episodes:=10")
    assert "Return" in process.wait_for_exit()


@needs_launch
def test_ros2_launch_gives_the_metrics_of_one_process(start_in_workspace):
    process = start_in_workspace(f"ros2 launch bpe_ros learn.launch.py {SHORT_RUN_ARGUMENTS}")
    assert "ERROR" not in process.wait_for_exit()
    reference_path = bpe_ros.learn(episodes=300, seed=1).run_dir
    assert Path("run/metrics.csv").read_text() == (reference_path / "metrics.csv").read_text()
    process = start_in_workspace("ros2 launch bpe_ros learn.launch.py sed:=1")
    assert "did you mean seed" in process.wait_for_exit(1)


@needs_launch
def test_ros2_launch_deploys_a_motion_on_the_simulated_robot(start_in_workspace):
    bpe_ros.learn(task="arm", joints=2, backend="fast", episodes=20, run_dir="run")
    arguments = "run_dir:=run sim_robot:=true armed:=true command_timeout:=2 state_timeout:=2"
    output = start_in_workspace(f"ros2 launch bpe_ros deploy.launch.py {arguments}").wait_for_exit()
    assert "the motion is done" in output
    assert "ERROR" not in output


def test_wheel_contains_all_files_and_learns(start_shell):
    source_directory = copy_source_tree(Path("source").absolute())
    build_options = "--no-deps --no-build-isolation --wheel-dir dist"
    start_shell(f"pip wheel {build_options} {source_directory}").wait_for_exit()
    start_shell(
        "pip install --no-deps --ignore-installed --prefix prefix dist/*.whl"
    ).wait_for_exit()
    (site_packages,) = Path("prefix").absolute().glob("lib/python*/site-packages")
    for path in (source_directory / "bpe_ros").rglob("*.*"):
        if "__pycache__" not in path.parts:
            assert (site_packages / path.relative_to(source_directory)).is_file()
    assert Path("prefix/lib/bpe_ros/learner").stat().st_mode & stat.S_IXUSR
    copy_kernel_cache(Path("prefix"))
    command = f"prefix/bin/bpe learn {SHORT_RUN_ARGUMENTS}"
    start_shell(f"PYTHONPATH={site_packages}:$PYTHONPATH {command}").wait_for_exit()
    assert Path("run/report.html").is_file()


def test_everything_but_the_nodes_works_without_rclpy(start_process):
    def start_without_modules(module_names, code, *arguments):
        preamble = f"import sys; sys.modules.update(dict.fromkeys({module_names})); "
        return start_process(sys.executable, "-c", preamble + code, *arguments)

    main_code = "import bpe_ros.__main__"
    process = start_without_modules(["rclpy"], main_code, "learn")
    assert "Source your ROS" in process.wait_for_exit(1)
    arguments = ["learn", "--no-ros", *SHORT_RUN_ARGUMENTS.split()]
    start_without_modules(["rclpy"], main_code, *arguments).wait_for_exit()
    user_code = "import bpe_ros; print(bpe_ros.load_controller('run')([1, 0, 0]).shape)"
    process = start_without_modules(["rclpy", "pybullet"], user_code)
    assert process.wait_for_exit().strip() == "(1,)"
