"""Soft actor-critic (SAC) from Stable-Baselines3, on the URDF in MuJoCo and then on test systems.

python -m benchmarks.sac [--rigs N] [--steps N] [--tasks NAME ...]

`--rigs` is the number of test systems. It needs `torch` and `stable-baselines3`.
"""

import argparse
import copy
import math
import sys
from typing import Any

import torch
from stable_baselines3 import SAC

from benchmarks.adaptation import FIRST_SYSTEM_SEED, ROBOT_BUDGET, print_required_episodes
from benchmarks.sac_environment import AgentController, SwingUpEnvironment
from benchmarks.swing_up_system import SwingUpSystem, load_swing_up_settings
from bpe_ros.training.problem import Problem, create_problem

MIN_PRETRAINING_STEP_COUNT = 10_000
VALIDATION_INTERVAL_STEPS = 5000
SAC_OPTIONS = {
    "learning_rate": 1e-3,
    "gamma": 0.98,
    "batch_size": 128,
    "policy_kwargs": {"net_arch": [128, 128]},
    "seed": 0,
    "device": "cpu",
}


def pretrain_agent(name: str, problem: Problem, max_step_count: int) -> SAC:
    """Train on the URDF's dynamics, until the agent is reliable or at `max_step_count`."""
    task = problem.robot_task
    system = SwingUpSystem(task, seed=None)
    environment = SwingUpEnvironment(system, problem.policy, has_random_initial_states=True)
    agent = SAC("MlpPolicy", environment, buffer_size=max_step_count, **SAC_OPTIONS)
    controller = AgentController(agent, environment)
    step_count = 0
    while step_count < max_step_count:
        agent.learn(VALIDATION_INTERVAL_STEPS, reset_num_timesteps=False)
        step_count += VALIDATION_INTERVAL_STEPS
        is_reliable = SwingUpSystem(task, seed=None).is_controller_reliable(controller)
        print(f"{name}: {step_count} steps, reliable on the URDF: {is_reliable}", file=sys.stderr)
        if is_reliable and step_count >= MIN_PRETRAINING_STEP_COUNT:
            break
    # The environment and the logger are excluded from the deep copy for each test system.
    agent.env = None
    agent._logger = None
    return agent


def count_required_episodes(pretrained_agent: SAC, problem: Problem, seed: int) -> float:
    """Return the episodes on the test system of `seed` until the agent is reliable, or infinity.

    The agent keeps its networks and optimizers, and starts with an empty replay buffer.
    """
    step_count = problem.robot_task.step_count
    system = SwingUpSystem(problem.robot_task, seed)
    environment = SwingUpEnvironment(system, problem.policy, has_random_initial_states=False)
    agent = copy.deepcopy(pretrained_agent)
    agent.set_env(environment)
    agent.replay_buffer.reset()
    agent.learning_starts = agent.num_timesteps + step_count // 2
    _disable_random_actions(agent)
    controller = AgentController(agent, environment)
    for episode_count in range(ROBOT_BUDGET + 1):
        if system.is_controller_reliable(controller):
            return episode_count
        agent._last_obs = None  # makes `learn` reset the environment
        agent.learn(step_count, reset_num_timesteps=False)
    return math.inf


def _disable_random_actions(agent: SAC) -> None:
    """By default, SAC takes uniformly random actions before `learning_starts`."""
    sample_action = agent._sample_action

    def sample_policy_action(learning_starts: int, *arguments: Any) -> Any:
        return sample_action(0, *arguments)

    agent._sample_action = sample_policy_action


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", dest="system_count", type=int, default=20)
    parser.add_argument("--steps", type=int, default=80_000)
    parser.add_argument("--tasks", nargs="+", default=["cart-pole", "Furuta", "pendulum"])
    arguments = parser.parse_args()
    seeds = range(FIRST_SYSTEM_SEED, FIRST_SYSTEM_SEED + arguments.system_count)
    torch.set_num_threads(1)
    for name in arguments.tasks:
        problem = create_problem(load_swing_up_settings(name, policy="mlp"))
        agent = pretrain_agent(name, problem, arguments.steps)
        episode_counts = [count_required_episodes(agent, problem, seed) for seed in seeds]
        print_required_episodes(name, "SAC", episode_counts)


if __name__ == "__main__":
    main()
