"""The time and peak memory of each command and call, at a typical size and at ten times that."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.chain_robot import TRACKING_TASK, write_chain_urdf
from benchmarks.paths import EXAMPLES_DIRECTORY
from benchmarks.processes import ResourceUsage, fill_compilation_cache, measure_bpe, measure_script
from benchmarks.tables import print_header, print_row
from bpe_ros.settings.loading import load_settings
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.problem import create_problem

SCALE_FACTOR = 10
RECORDING_MASS_SCALE = 1.2
RECORDING_NOISE_RAD = 1e-3
RECORDING_EPISODE_DURATION_S = 2
RECORDING_EPISODE_INTERVAL_S = 3

REACH_PATH = EXAMPLES_DIRECTORY / "reach/reach.yaml"
CART_POLE_PATH = EXAMPLES_DIRECTORY / "cartpole/cartpole.yaml"
LEARN_PENDULUM = "learn backend:=fast episodes:=20000"
CHAIN_TASK = f"task:={TRACKING_TASK} backend:=fast"
SHORT_LOCAL_RUN = "--no-ros episodes:=300"


@dataclass(frozen=True)
class ScalingCase:
    """A command or script `template`, which `measure_usage` runs with `{size}` substituted."""

    label: str
    template: str
    size: int
    measure_usage: Callable[[str, Path], ResourceUsage] = measure_bpe


# Later cases read the runs that earlier cases write.
CASES = (
    ScalingCase(
        "`bpe learn`, hidden units",
        LEARN_PENDULUM + " hidden:={size} run_dir:=hidden{size}",
        size=40,
    ),
    ScalingCase("`bpe learn`, population", LEARN_PENDULUM + " population:={size}", size=16),
    ScalingCase(
        "`bpe learn`, episodes",
        "learn backend:=fast episodes:={size} run_dir:=run{size}",
        size=40_000,
    ),
    ScalingCase(
        "the same with `--no-ros`", "learn backend:=fast episodes:={size} --no-ros", size=40_000
    ),
    ScalingCase(
        "`bpe learn`, the arm's joints",
        "learn task:=arm backend:=fast episodes:=500 joints:={size}",
        size=5,
    ),
    ScalingCase(
        "`bpe learn`, your robot's joints",
        f"learn {CHAIN_TASK} {SHORT_LOCAL_RUN} urdf:=chain{{size}}.urdf",
        size=5,
    ),
    ScalingCase(
        "`bpe learn`, seconds",
        f"learn {CHAIN_TASK} {SHORT_LOCAL_RUN} urdf:=chain5.urdf duration:={{size}}",
        size=2,
    ),
    ScalingCase("`bpe learn`, obstacles", "learn posts{size}.yaml " + SHORT_LOCAL_RUN, size=20),
    ScalingCase(
        "`bpe learn`, a swing-up's rate", f"learn {CART_POLE_PATH} --no-ros rate:={{size}}", size=20
    ),
    ScalingCase("`bpe check`, joints", f"check {CHAIN_TASK} urdf:=chain{{size}}.urdf", size=5),
    ScalingCase(
        "`bpe fit`, seconds of 2 joints", "fit urdf:=chain2.urdf recordings:=2x{size}.csv", size=10
    ),
    ScalingCase(
        "`bpe fit`, joints for 10 s", "fit urdf:=chain{size}.urdf recordings:={size}x10.csv", size=2
    ),
    ScalingCase("`bpe library`, tasks", "library task:=arm backend:=fast tasks:={size}", size=20),
    ScalingCase(
        "`bpe library`, targets",
        f"library {REACH_PATH} tasks:={{size}} run_dir:=targets{{size}}",
        size=10,
    ),
    ScalingCase("`bpe evaluate`, episodes", "evaluate run40000 episodes:={size}", size=1000),
    ScalingCase("`bpe report`, episodes", "report run{size}", size=40_000),
    ScalingCase("`bpe watch --gif`, episodes", "watch run{size} --gif a.gif", size=40_000),
    ScalingCase("`bpe export`, hidden units", "export hidden{size} --to {size}.onnx", size=40),
    ScalingCase(
        "100 motions from `load_library`, targets",
        "library = bpe_ros.load_library('targets{size}')\n"
        "for _ in range(100): library(target=[0.4, 0.3, 0.2]).trajectory()",
        size=10,
        measure_usage=measure_script,
    ),
    ScalingCase(
        "`load_model().predict`, steps",
        "bpe_ros.load_model('model').predict([0, 0], [0, 0], [[0, 0]] * {size}, 0.01)",
        size=2000,
        measure_usage=measure_script,
    ),
    ScalingCase(
        "30 trials of `cautious`, parameters",
        "from bpe_ros.optimizers.trust_region_bayesian import TrustRegionBayesianOptimizer\n"
        "optimizer = TrustRegionBayesianOptimizer([1.0] * {size}, 1.0, 0, bounds=(-5, 5))\n"
        "for _ in range(30): optimizer.tell(-(optimizer.ask() ** 2).sum(axis=1))",
        size=5,
        measure_usage=measure_script,
    ),
    ScalingCase(
        "1,000 iterations of `BPE`, parameters",
        "optimizer = bpe_ros.BPE([1.0] * {size}, 1.0)\n"
        "for _ in range(1000): optimizer.tell(-abs(optimizer.ask()).sum(axis=1))",
        size=12,
        measure_usage=measure_script,
    ),
)


def write_recording(directory: Path, joint_count: int, duration_s: int) -> None:
    """Record a chain that is 20% heavier than its URDF, as it moves to a series of random goals."""
    urdf_path = write_chain_urdf(directory, joint_count)
    rng = np.random.default_rng(0)
    tables = []
    for episode_index in range(duration_s // RECORDING_EPISODE_DURATION_S):
        goal = rng.uniform(-0.2, 0.2, joint_count).tolist()
        settings = load_settings(None, {"task": TRACKING_TASK, "urdf": urdf_path, "goal": goal})
        problem = create_problem(settings)
        task = problem.robot_task
        mass_scale = np.array([RECORDING_MASS_SCALE])
        conditions = replace(task.create_home_conditions(), mass_scale=mass_scale)
        gains = problem.policy.get_search_space(rng).mean
        candidates = gains[None, None]  # one candidate with one member
        with create_simulator(problem) as simulator:
            episodes = simulator.run_episodes(problem.policy, candidates, conditions)
        episode = episodes.select_episodes((0, 0))
        times = RECORDING_EPISODE_INTERVAL_S * episode_index + task.time[:-1]
        measured_position = rng.normal(episode.position[:-1], RECORDING_NOISE_RAD)
        tables.append(np.column_stack([times, measured_position, episode.command]))
    headings = ["time"]
    headings += [f"{name}/position" for name in task.joint_names]
    headings += [f"{name}/command" for name in task.joint_names]
    path = directory / f"{joint_count}x{duration_s}.csv"
    np.savetxt(path, np.vstack(tables), delimiter=",", header=",".join(headings), comments="")


def write_obstacle_settings(directory: Path, obstacle_count: int) -> None:
    """Write the reach example, with a ring of posts around the robot as its objects."""
    setting_values = load_settings(REACH_PATH).model_dump(
        mode="json", exclude_unset=True, exclude={"vary"}
    )
    angles = np.linspace(0, 2 * np.pi, obstacle_count, endpoint=False)
    setting_values["objects"] = {
        f"post{index}": {"cylinder": [0.01, 1], "at": [np.cos(angle), np.sin(angle), 0.5]}
        for index, angle in enumerate(angles)
    }
    (directory / f"posts{obstacle_count}.yaml").write_text(json.dumps(setting_values))


def prepare_inputs(directory: Path) -> None:
    for joint_count in (5, 50):
        write_chain_urdf(directory, joint_count)
    write_recording(directory, joint_count=2, duration_s=10)
    write_recording(directory, joint_count=2, duration_s=100)
    write_recording(directory, joint_count=20, duration_s=10)
    for obstacle_count in (20, 200):
        write_obstacle_settings(directory, obstacle_count)
    measure_bpe("fit urdf:=chain2.urdf recordings:=2x10.csv run_dir:=model", directory)
    fill_compilation_cache(directory)


def measure_case(case: ScalingCase, directory: Path) -> None:
    large_size = SCALE_FACTOR * case.size
    cells = []
    for size in (case.size, large_size):
        usage = case.measure_usage(case.template.format(size=size), directory)
        cells.append(f"{usage.duration_s:.1f} s, {usage.peak_memory_mb:.0f} MB")
    print_row(case.label, f"{case.size:,}, {large_size:,}", *cells)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        prepare_inputs(Path(directory))
        print_header("", "Sizes", "Typical", "Ten times")
        for case in CASES:
            measure_case(case, Path(directory))


if __name__ == "__main__":
    main()
