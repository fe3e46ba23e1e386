"""Fills numba's cache, so that concurrent test processes do not compile the same kernel.

`scripts/test` runs it as `python -m test.compile_kernels`. It takes seconds if the cache is full.
"""

import tempfile
from contextlib import chdir

import numpy as np

from bpe_ros.settings.loading import load_settings
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.problem import create_problem
from test.support.policy_functions import create_function_settings
from test.support.robots import COLLISION_URDF, EXAMPLES_DIRECTORY, create_task_settings
from test.support.scenes import TABLE
from test.support.training import create_quick_swing_up_config


def simulate_episode(settings):
    problem = create_problem(settings)
    parameters = problem.policy.get_search_space(np.random.default_rng(0)).mean
    candidates = parameters[None, None]  # one candidate with one member
    conditions = problem.task.create_home_conditions()
    with create_simulator(problem, settings.backend) as simulator:
        simulator.evaluate_candidates(problem.policy, candidates, conditions)


def compile_swing_up_kernels():
    """Plan a swing-up with the shortest searches, and run its controller once by itself."""
    settings = load_settings(EXAMPLES_DIRECTORY / "cartpole/cartpole.yaml")
    factory = OptimizerFactory(settings, create_quick_swing_up_config())
    setup = factory.create_setup(create_problem(settings), budget=100)
    setup.problem.policy.bind_parameters(setup.optimizer.mean[None, None]).warm_up()


def compile_kernels():
    """Simulate each kind of policy on each backend, and a robot with collision shapes."""
    for backend in ("fast", "pybullet"):
        simulate_episode(create_task_settings(policy="pd", backend=backend))
        simulate_episode(create_function_settings(backend=backend))
    compile_swing_up_kernels()
    scene_settings = {"urdf": COLLISION_URDF, "objects": {"table": TABLE}}
    simulate_episode(create_task_settings(policy="dmp", backend="fast", **scene_settings))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        compile_kernels()
