"""Whole episodes on the compiled backend, compared with MuJoCo's physics alone and PyBullet."""

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import mujoco
import numpy as np
from mujoco import rollout

from benchmarks.chain_robot import TRACKING_TASK, write_chain_urdf
from benchmarks.paths import PANDA_DIRECTORY
from benchmarks.processes import measure_bpe
from benchmarks.tables import print_header, print_row
from benchmarks.timing import measure_processor_time, pin_to_one_core
from bpe_ros.core.arrays import Array
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.simulation.evaluator import EvaluationResult
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.problem import Problem, create_problem

TARGET_SPEEDUPS_BY_JOINT_COUNT = {2: 10, 7: 5, 20: 3}
MUJOCO_BATCH_SIZE = 256
PYBULLET_BATCH_SIZE = 32
PANDA_FILES = ("gains.yaml", "motion.yaml")


@dataclass(frozen=True, eq=False)
class CandidateBatch:
    """(J, 1, n) `candidates` of a `problem`, each of which runs one episode from home."""

    problem: Problem
    candidates: Array

    def measure_episode_time(
        self, backend_name: str, call_count: int, allows_failures: bool = True
    ) -> float:
        """Return the processor seconds per episode, including the policy and the reward."""
        conditions = self.problem.robot_task.create_home_conditions()
        with create_simulator(self.problem, backend_name) as simulator:

            def evaluate_batch() -> EvaluationResult:
                policy = self.problem.policy
                return simulator.evaluate_candidates(policy, self.candidates, conditions)

            if not allows_failures and not np.isfinite(evaluate_batch().returns).all():
                raise RuntimeError(
                    f"an episode failed on {backend_name}, so its reward is not timed"
                )
            return measure_processor_time(evaluate_batch, call_count) / len(self.candidates)


def create_batch(settings: Settings, batch_size: int) -> CandidateBatch:
    """Return the default optimizer's first candidates, repeated to fill `batch_size`."""
    problem = create_problem(settings)
    setup = OptimizerFactory(settings).create_setup(problem, problem.task.default_budget)
    candidates = np.resize(setup.optimizer.ask(), (batch_size, 1, problem.policy.parameter_count))
    return CandidateBatch(problem=setup.problem, candidates=candidates)


def compare_with_mujoco(urdf_path: Path, batch_size: int, target_speedup: int) -> None:
    batch = create_batch(
        load_settings(None, {"task": TRACKING_TASK, "urdf": urdf_path}), batch_size
    )
    task = batch.problem.robot_task
    joint_count = task.robot.joint_count
    step_count = task.step_count * task.robot.substep_count
    call_count = 1 + 20 // batch_size
    episode_time = batch.measure_episode_time("fast", call_count, allows_failures=False)
    step_time_ns = 1e9 * episode_time / step_count

    model = mujoco.MjModel.from_xml_string(urdf_path.read_text())
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    model.opt.timestep = task.robot.control_period / task.robot.substep_count
    # MuJoCo's state is the time, the positions and the velocities.
    initial_state = np.concatenate([[0], np.full(joint_count, 0.1), np.zeros(joint_count)])
    initial_states = np.tile(initial_state, (batch_size, 1))
    run_mujoco = partial(
        rollout.rollout, model, mujoco.MjData(model), initial_states, nstep=step_count
    )
    mujoco_batch_time = measure_processor_time(run_mujoco, call_count)
    mujoco_step_time_ns = 1e9 * mujoco_batch_time / batch_size / step_count
    print_row(
        f"{joint_count} joints, {batch_size} at once, against `mujoco.rollout`",
        f"{target_speedup}x",
        f"{mujoco_step_time_ns / step_time_ns:.1f}x: "
        f"{step_time_ns:,.0f} against {mujoco_step_time_ns:,.0f} ns a step",
    )


def compare_with_pybullet(file_name: str) -> None:
    batch = create_batch(load_settings(PANDA_DIRECTORY / file_name), PYBULLET_BATCH_SIZE)
    compiled_time_ms = 1e3 * batch.measure_episode_time("fast", call_count=1)
    pybullet_time_ms = 1e3 * batch.measure_episode_time("pybullet", call_count=1)
    print_row(
        f"Panda `{file_name}`, {PYBULLET_BATCH_SIZE} at once, against `pybullet`",
        "20x",
        f"{pybullet_time_ms / compiled_time_ms:.0f}x: "
        f"{compiled_time_ms:.2f} against {pybullet_time_ms:.1f} ms an episode",
    )


def measure_whole_runs(directory: Path) -> None:
    """Print the time of each default run, and the memory of a run with very long episodes."""
    commands = {
        name: f"learn --no-ros backend:=fast {PANDA_DIRECTORY / name}" for name in PANDA_FILES
    }
    for name, command in commands.items():
        total_time = measure_bpe(command, directory).duration_s
        startup_time = measure_bpe(f"{command} episodes:=20", directory).duration_s
        label = f"the default run of Panda `{name}`, without start-up"
        print_row(label, "", f"{total_time - startup_time:.2f} s")
    for name, command in commands.items():
        usage = measure_bpe(f"{command} episodes:=40 duration:=200 rate:=100", directory)
        print_row(f"20,000 steps of `{name}`", "500 MB", f"{usage.peak_memory_mb:.0f} MB")


def main() -> None:
    pin_to_one_core()
    print_header("", "target", "measured")
    with tempfile.TemporaryDirectory() as directory:
        for joint_count, target_speedup in TARGET_SPEEDUPS_BY_JOINT_COUNT.items():
            urdf_path = write_chain_urdf(Path(directory), joint_count)
            compare_with_mujoco(urdf_path, MUJOCO_BATCH_SIZE, target_speedup)
            compare_with_mujoco(urdf_path, batch_size=1, target_speedup=1)
        for file_name in PANDA_FILES:
            compare_with_pybullet(file_name)
        measure_whole_runs(Path(directory))


if __name__ == "__main__":
    main()
