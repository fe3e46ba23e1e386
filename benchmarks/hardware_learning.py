"""Learning on the simulated robot, through the real nodes and in real time.

python -m benchmarks.hardware_learning [arm] [pendulum] [panda] [--seeds N] [--first-seed N]
"""

import argparse
import math
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from sensor_msgs.msg import JointState

import bpe_ros
from benchmarks.paths import PANDA_DIRECTORY
from benchmarks.ros_harness import (
    SIMULATED_ROBOT_ARGUMENTS,
    SIMULATED_ROBOT_NAMESPACE,
    TopicRecorder,
    open_bpe_process,
    run_bpe,
)
from benchmarks.tables import print_header, print_row
from bpe_ros.ros.common.messages import decode_seconds
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.problem import create_problem

# Long timeouts, so that the guard does not stop an unattended run on a busy machine.
ROBOT_ARGUMENTS = (*SIMULATED_ROBOT_ARGUMENTS, "state_timeout:=1", "command_timeout:=1")
REFERENCE_RUN_BUDGET = 1000
MAX_ARM_ATTEMPT_COUNT = 30
MOTION_THRESHOLD_RAD = 0.1
UPRIGHT_TOLERANCE_RAD = 0.2
DEPLOYMENT_DURATION_S = 20
MAX_SWING_UP_TIME_S = 10


def simulate_return(run: RunDirectory, controller_path: Path) -> float:
    """Return the noise-free return of a stored controller in the task of `run`."""
    problem = create_problem(run.load_settings())
    solution = problem.attach_inputs(bpe_ros.load_controller(controller_path).solution)
    conditions = problem.task.sample_conditions(np.random.default_rng(0), 1)
    with create_simulator(problem) as simulator:
        result = simulator.evaluate_candidates(solution.policy, solution.members[None], conditions)
    return result.returns.item()


def learn_on_robot(run_path: Path, *arguments: object) -> RunDirectory:
    run_bpe("learn", *arguments, *ROBOT_ARGUMENTS, "model_based:=false", f"run_dir:={run_path}")
    return RunDirectory(run_path)


def read_final_metric(run: RunDirectory, name: str) -> float:
    return float(run.load_metrics()[name][-1])


def measure_arm(directory: Path, seed: int) -> None:
    library_path = directory.parent / "library"  # all seeds use the same library
    if not library_path.exists():
        run_bpe("library", "task:=arm", "backend:=fast", f"run_dir:={library_path}")
    setting_values = {
        "task": "arm",
        "payload": 0.2,
        "link_error": 0.05,
        "joint_offset": 0.03,
        "library": library_path,
        "seed": seed,
        "error_seed": seed,
    }
    arguments = [f"{name}:={value}" for name, value in setting_values.items()]
    arguments += ["sim_position_noise:=0.0001", "sim_velocity_noise:=0.001"]
    run = learn_on_robot(directory / "robot", *arguments)
    reference_result = bpe_ros.learn(
        **setting_values, episodes=REFERENCE_RUN_BUDGET, run_dir=directory / "reference"
    )
    initial_cost = -simulate_return(run, run.initial_controller_path)
    final_cost = -simulate_return(run, run.controller_path)
    reference_cost = -simulate_return(run, reference_result.run_dir)
    measured_cost = -read_final_metric(run, "controller_return")
    improvement_fraction = (initial_cost - final_cost) / (initial_cost - reference_cost)
    print_row(
        f"arm, seed {seed}",
        "95% of a long run's improvement in 30 episodes",
        f"{improvement_fraction:.1%} in {read_final_metric(run, 'episodes'):.0f}: "
        f"cost {initial_cost:,.0f} to {final_cost:,.0f} "
        f"({measured_cost:,.0f} as the robot measured it); long run {reference_cost:,.0f}",
    )


def record_deployment(run_path: Path, *arguments: str) -> list[JointState]:
    """Deploy a controller on the pendulum at rest, and return the states once it has moved."""
    topic = f"{SIMULATED_ROBOT_NAMESPACE}/joint_states"
    with (
        closing(TopicRecorder(JointState, topic)) as recorder,
        open_bpe_process("deploy", run_path, *ROBOT_ARGUMENTS, *arguments, "armed:=false"),
    ):

        def has_moved() -> bool:
            angle = recorder.messages[-1].message.position[0]
            return abs(angle - math.pi) > MOTION_THRESHOLD_RAD

        # The guard is armed only after discovery, so that the recording includes the start.
        recorder.wait_until(lambda: bool(recorder.messages))
        for _ in range(MAX_ARM_ATTEMPT_COUNT):
            recorder.arm_guard()
            if recorder.wait_until(has_moved, timeout=1):
                break
        return [received.message for received in recorder.record_messages(DEPLOYMENT_DURATION_S)]


def format_swing_up(states: list[JointState]) -> str:
    """Return the time after which the pendulum stays upright, or "FAILS", as text."""
    times = [decode_seconds(state.header.stamp) for state in states]
    errors = np.array([abs(math.remainder(state.position[0], math.tau)) for state in states])
    last_error_index = np.flatnonzero(errors > UPRIGHT_TOLERANCE_RAD)[-1]
    swing_up_time = times[last_error_index] - times[0]
    if swing_up_time >= MAX_SWING_UP_TIME_S:
        return "FAILS"
    return f"up in {swing_up_time:.1f} s and stays"


def measure_pendulum(directory: Path, seed: int) -> None:
    simulated_result = bpe_ros.learn(
        backend="fast", randomise=0.2, seed=seed, run_dir=directory / "simulation"
    )
    arguments = (
        "sim_mass:=1.15",
        "sim_delay:=0.02",
        "sim_position_noise:=0.01",
        "sim_velocity_noise:=0.05",
        f"seed:={seed}",
    )
    initial_states = record_deployment(simulated_result.run_dir, *arguments)
    run = learn_on_robot(directory / "robot", f"init_from:={simulated_result.run_dir}", *arguments)
    final_states = record_deployment(run.path)
    print_row(
        f"pendulum, seed {seed}",
        "swings up and balances within 100 episodes",
        f"from simulation: {format_swing_up(initial_states)}; "
        f"after {read_final_metric(run, 'episodes'):.0f} episodes: {format_swing_up(final_states)}",
    )


def measure_panda(directory: Path, seed: int) -> None:
    for name in ("gains", "motion"):
        run = learn_on_robot(directory / name, PANDA_DIRECTORY / f"{name}.yaml", f"seed:={seed}")
        initial_return = simulate_return(run, run.initial_controller_path)
        final_return = simulate_return(run, run.controller_path)
        measured_return = read_final_metric(run, "controller_return")
        failure_count = run.load_metrics()["failed"].sum()
        print_row(
            f"Panda {name}, seed {seed}",
            "improves clearly",
            f"return {initial_return:.3g} to {final_return:.3g} "
            f"({measured_return:.3g} as the robot measured it) "
            f"in {read_final_metric(run, 'episodes'):.0f} episodes, {failure_count:.0f} failed",
        )


def main() -> None:
    cases = {"arm": measure_arm, "pendulum": measure_pendulum, "panda": measure_panda}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=1)
    arguments = parser.parse_args()
    print_header("case", "target", "measured")
    with tempfile.TemporaryDirectory() as directory:
        for name in arguments.cases:
            for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
                cases[name](Path(directory, f"{name}_{seed}"), seed)


if __name__ == "__main__":
    main()
