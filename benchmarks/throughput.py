"""Pendulum steps per second of processor time, for 26 x 26 episodes of the 201-parameter policy.

The pendulum runs on the same simulator as any user's robot.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.paths import PENDULUM_URDF_PATH
from benchmarks.tables import print_header, print_row
from benchmarks.timing import measure_processor_time, pin_to_one_core
from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.settings import Settings
from bpe_ros.simulation.pybullet_client import pybullet
from bpe_ros.tasks.pendulum import MAX_TORQUE_NM, compute_rewards
from bpe_ros.training.evaluator_factory import create_evaluator
from bpe_ros.training.problem import Problem, create_problem

CANDIDATE_COUNT = 26
CONDITION_COUNT = 26
MAX_RETURN_DIFFERENCE = 0.1  # the limit on the median difference between a baseline and bpe_ros

BatchFunction = Callable[[], Array]
"""Runs every episode of a `Workload`, and gives the (J, K) returns."""


@dataclass(frozen=True, eq=False)
class Workload:
    """(J, n) `candidates` of the pendulum, each under K `conditions`."""

    problem: Problem
    candidates: Array
    conditions: EpisodeConditions


def create_workload() -> Workload:
    problem = create_problem(Settings(plain_network=True))
    rng = np.random.default_rng(0)
    candidates = rng.normal(size=(CANDIDATE_COUNT, problem.policy.parameter_count))
    conditions = problem.task.sample_conditions(rng, CONDITION_COUNT)
    return Workload(problem=problem, candidates=candidates, conditions=conditions)


def create_gymnax_baseline(workload: Workload) -> BatchFunction:
    """Return a jitted scan over `step_env`, which avoids the cost of gymnax's automatic resets."""
    import gymnax
    import jax
    import jax.numpy as jnp

    environment, parameters = gymnax.make("Pendulum-v1")
    key = jax.random.key(0)
    step_count = workload.problem.robot_task.step_count

    def run_episode(
        hidden_matrix: Array, output_matrix: Array, angle: Array, velocity: Array
    ) -> Array:
        def run_step(state: Any, _: None) -> tuple[Any, Array]:
            features = jnp.tanh(environment.get_obs(state) @ hidden_matrix[:-1] + hidden_matrix[-1])
            torque = MAX_TORQUE_NM * jnp.tanh(features @ output_matrix[:-1] + output_matrix[-1])
            _, next_state, reward, *_ = environment.step_env(key, state, torque, parameters)
            return next_state, reward

        _, random_state = environment.reset_env(key, parameters)
        initial_state = random_state.replace(theta=angle, theta_dot=velocity)
        _, rewards = jax.lax.scan(run_step, initial_state, length=step_count)
        return rewards.sum()

    run_conditions = jax.vmap(run_episode, (None, None, 0, 0))
    run_batch = jax.jit(jax.vmap(run_conditions, (0, 0, None, None)))
    policy = workload.problem.policy
    arguments = (
        jnp.asarray(policy.get_hidden_matrix(workload.candidates)),
        jnp.asarray(policy.get_output_matrix(workload.candidates)),
        jnp.asarray(workload.conditions.position[:, 0]),
        jnp.asarray(workload.conditions.velocity[:, 0]),
    )
    return lambda: np.asarray(run_batch(*arguments))


def create_pybullet_baseline(workload: Workload) -> BatchFunction:
    """Return a loop that simulates one body and one episode at a time, with a NumPy policy."""
    policy = workload.problem.policy
    step_count = workload.problem.robot_task.step_count
    body_id = _load_pendulum(workload.problem)
    conditions = workload.conditions
    initial_states = list(zip(conditions.position[:, 0], conditions.velocity[:, 0], strict=True))

    def run_episode(candidate: Array, initial_angle: float, initial_velocity: float) -> float:
        hidden_matrix = policy.get_hidden_matrix(candidate)
        output_matrix = policy.get_output_matrix(candidate)
        hidden_weights = hidden_matrix[:-1]
        hidden_bias = hidden_matrix[-1]
        output_weights = output_matrix[:-1, 0]
        output_bias = output_matrix[-1, 0]
        pybullet.resetJointState(body_id, 0, initial_angle, initial_velocity)
        samples = []
        for _ in range(step_count):
            angle, velocity, _, _ = pybullet.getJointState(body_id, 0)
            observation = np.array([np.cos(angle), np.sin(angle), velocity])
            features = np.tanh(observation @ hidden_weights + hidden_bias)
            torque = MAX_TORQUE_NM * np.tanh(features @ output_weights + output_bias)
            samples.append((angle, velocity, torque))
            pybullet.setJointMotorControl2(body_id, 0, pybullet.TORQUE_CONTROL, force=torque)
            pybullet.stepSimulation()
        return compute_rewards(*np.transpose(samples)).sum()

    def run_batch() -> Array:
        returns = []
        for candidate in workload.candidates:
            returns.append([run_episode(candidate, *state) for state in initial_states])
        return np.array(returns)

    return run_batch


def _load_pendulum(problem: Problem) -> int:
    """Connect PyBullet's default client, and return the body id of the pendulum in it."""
    robot = problem.robot_task.robot
    if pybullet.connect(pybullet.DIRECT) != 0:
        raise RuntimeError("the baseline needs PyBullet's default client, which is in use")
    pybullet.setGravity(0, 0, -robot.gravity)
    pybullet.setTimeStep(robot.control_period)
    body_id = pybullet.loadURDF(
        str(PENDULUM_URDF_PATH), useFixedBase=True, flags=pybullet.URDF_USE_INERTIA_FROM_FILE
    )
    pybullet.changeDynamics(
        body_id, 0, linearDamping=0, angularDamping=0, maxJointVelocity=robot.max_simulated_speed
    )
    # The tip has no inertial element, so PyBullet gives it 1 kg.
    pybullet.changeDynamics(body_id, 1, mass=0, localInertiaDiagonal=[0, 0, 0])
    pybullet.setJointMotorControl2(body_id, 0, pybullet.VELOCITY_CONTROL, force=0)
    return body_id


def compare_throughput(
    backend_name: str,
    create_baseline: Callable[[Workload], BatchFunction],
    baseline_name: str,
    target_speedup: int,
    call_count: int,
) -> None:
    workload = create_workload()
    problem = workload.problem
    candidates = workload.candidates[:, None]
    million_steps = CANDIDATE_COUNT * CONDITION_COUNT * problem.robot_task.step_count / 1e6
    run_baseline = create_baseline(workload)
    with create_evaluator(problem, Settings(backend=backend_name)) as evaluator:

        def run_backend() -> Array:
            result = evaluator.evaluate_candidates(problem.policy, candidates, workload.conditions)
            return result.returns

        difference = np.median(abs(run_baseline() - run_backend()))
        if not difference < MAX_RETURN_DIFFERENCE:
            raise RuntimeError(
                f"the returns of {baseline_name} and {backend_name} differ by {difference:.3g}"
            )
        backend_rate = million_steps / measure_processor_time(run_backend, call_count)
    baseline_rate = million_steps / measure_processor_time(run_baseline, call_count)
    print_row(
        f"`{backend_name}` against {baseline_name}",
        f"at least {target_speedup}x",
        f"{backend_rate / baseline_rate:.1f}x: "
        f"{backend_rate:.3g} against {baseline_rate:.3g} million steps a second",
    )


def main() -> None:
    pin_to_one_core()
    print_header("", "target", "measured")
    compare_throughput(
        "fast", create_gymnax_baseline, "jitted gymnax", target_speedup=5, call_count=50
    )
    compare_throughput(
        "pybullet",
        create_pybullet_baseline,
        "a plain one-body loop",
        target_speedup=4,
        call_count=1,
    )


if __name__ == "__main__":
    main()
