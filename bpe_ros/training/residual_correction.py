"""Corrects simulated trajectories by the residual of a motion that the robot has executed."""

from dataclasses import replace

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY, Trajectory
from bpe_ros.policies.base import Policy
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.posterior import DynamicsPosterior
from bpe_ros.simulation.dynamics_model import DynamicsModel
from bpe_ros.simulation.simulator import Simulator
from bpe_ros.storage.recorded_episodes import ReferenceEpisode
from bpe_ros.tasks.conditions import enumerate_posterior_samples
from bpe_ros.tasks.robot import RobotTask
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.problem import Problem


class ResidualCorrectedSimulator(Simulator):
    """Adds the residual of `reference` to each episode, as in iterative learning control.

    The residual is the recorded minus the simulated joint state. It cancels errors that the model
    cannot represent, such as a servo's steady-state error.
    """

    def __init__(
        self, task: RobotTask, dynamics_model: DynamicsModel, reference: ReferenceEpisode
    ) -> None:
        super().__init__(task, dynamics_model)
        self._reference = reference

    def run_episodes(
        self, policy: Policy, candidates: Array, conditions: EpisodeConditions
    ) -> Trajectory:
        # A planned motion is linear in its parameters, so an ensemble equals its mean.
        parameters = np.vstack([candidates.mean(axis=1), self._reference.parameters])
        ensembles = parameters[:, None]  # each has one member, and the last is the reference
        all_episodes = super().run_episodes(policy, ensembles, conditions)
        episodes = all_episodes.select_episodes(slice(-1))
        simulated_reference = all_episodes.select_episodes(-1)
        corrected_signals = {}
        for name in (JOINT_POSITION, JOINT_VELOCITY):
            residual = self._reference.trajectory.signals[name] - simulated_reference.signals[name]
            corrected_signals[name] = episodes.signals[name] + residual
        return episodes.with_signals(corrected_signals)


def supports_residual_correction(task: RobotTask) -> bool:
    """Return whether `task` has a planned motion and no free bodies, which are not corrected."""
    return not task.robot.command_interface.is_streamed and not task.robot.scene.free_body_names


def remove_inconsistent_samples(
    problem: Problem, posterior: DynamicsPosterior, reference_parameters: Array
) -> DynamicsPosterior:
    """Return `posterior`, unless a sample fails in a motion that the robot has completed.

    A fit can attribute servo compliance to masses that exceed the effort limits. In that case, the
    result has the nominal dynamics with the fitted lag and delay, and keeps only the samples that
    complete the motion.

    Args:
        reference_parameters: (n,) the policy parameters of the completed motion.
    """
    sample_count = posterior.sample_count
    if len(_find_feasible_samples(problem, posterior, reference_parameters)) == sample_count:
        return posterior
    nominal = problem.robot_task.robot.nominal_dynamics
    timing_posterior = DynamicsPosterior(
        mode=_copy_timing(posterior.mode, nominal),
        samples=_copy_timing(posterior.samples, nominal.repeat_batch(sample_count)),
    )
    feasible_indices = _find_feasible_samples(problem, timing_posterior, reference_parameters)
    if not feasible_indices.size:
        return timing_posterior
    samples = timing_posterior.select_samples(np.resize(feasible_indices, sample_count))
    return replace(timing_posterior, samples=samples)


def create_sample_conditions(task: RobotTask, sample_count: int) -> EpisodeConditions:
    """Return one episode from rest at home on each of `sample_count` posterior samples."""
    return enumerate_posterior_samples(EpisodeConditions.at_rest(task.robot.home, sample_count))


def _copy_timing(source: DynamicsParameters, target: DynamicsParameters) -> DynamicsParameters:
    return replace(target, lag=source.lag, delay=source.delay)


def _find_feasible_samples(
    problem: Problem, posterior: DynamicsPosterior, parameters: Array
) -> Indices:
    conditions = create_sample_conditions(problem.robot_task, posterior.sample_count)
    candidates = parameters[None, None]  # one candidate with one member
    with create_simulator(problem.with_posterior(posterior)) as simulator:
        evaluation = simulator.evaluate_candidates(problem.policy, candidates, conditions)
    assert conditions.posterior_index is not None
    return conditions.posterior_index[np.isfinite(evaluation.returns[0])]
