"""Model-based training on a robot, which alternates system identification and policy search."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.parameterization import Solution
from bpe_ros.identification.fitted_model import create_fitted_model
from bpe_ros.optimizers.base import Optimizer
from bpe_ros.policies.base import Policy
from bpe_ros.policies.serialization import deserialize_policy, serialize_policy
from bpe_ros.simulation.evaluator import Evaluator
from bpe_ros.storage.metrics import MetricsRow, create_episode_row
from bpe_ros.storage.outcome import Phase
from bpe_ros.storage.recorded_episodes import find_best_complete_episode, read_recorded_episodes
from bpe_ros.storage.returns import format_return
from bpe_ros.training.comparison import (
    ReturnPrediction,
    compute_required_gain,
    is_gain_relevant,
    rank_by_success,
)
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.model_search import ModelPolicySearch, create_initial_posterior, create_prior
from bpe_ros.training.problem import Problem
from bpe_ros.training.random_streams import RandomStream, create_rng
from bpe_ros.training.residual_correction import (
    remove_inconsistent_samples,
    supports_residual_correction,
)
from bpe_ros.training.success import create_recorded_success_function
from bpe_ros.training.trainer import Trainer

MODEL_DROPPED_STATUS = "the model's predictions failed repeatedly, so learning continues model-free"


class ModelBasedTrainer(Trainer):
    """A trainer that searches in a fitted model, and validates each result on the robot.

    The final controller has always been run on the robot. If the model fails repeatedly, training
    continues model-free. `problem.policy` is the incumbent's policy, whose stabilizer changes with
    each fit.

    Attributes:
        round_count: the number of robot episodes in the model-based phase.
        rejection_count: the number of consecutive latest rounds that left the incumbent unchanged.
        is_unconfirmed: whether the latest round's return contradicted the model's prediction, or
            its controller failed the success criterion.
    """

    state_keys = {
        **Trainer.state_keys,
        "policy": "_policy_json",
        "rounds": "round_count",
        "fruitless": "rejection_count",
        "missed": "is_unconfirmed",
    }

    def __init__(
        self,
        problem: Problem,
        optimizer: Optimizer,
        budget: int,
        *,
        factory: OptimizerFactory,
        run_path: Path,
        on_status: Callable[[str], None],
    ) -> None:
        """Start from the current estimate of `optimizer`.

        Args:
            factory: supplies the seed and the `TrainingConfig`, and creates the optimizers of later
                searches.
            run_path: the directory in which the evaluator logs episodes. Each fit is saved there.
            on_status: receives messages for the user about the current step.
        """
        super().__init__(
            problem,
            optimizer,
            budget,
            factory.seed,
            is_on_robot=True,
            phase=Phase.MODEL_BASED,
            success_function=create_recorded_success_function(problem, run_path),
            config=factory.config,
        )
        self.round_count = 0
        self.rejection_count = 0
        self.is_unconfirmed = True
        self._factory = factory
        self._run_path = run_path
        self._on_status = on_status
        self._uses_residual_correction = supports_residual_correction(problem.robot_task)
        self._models: dict[int, ModelPolicySearch] = {}  # caches the latest fit, by episode count

    def run_iterations(
        self, evaluator: Evaluator, tolerate_failures: bool = False
    ) -> Iterator[MetricsRow]:
        self.repeated_episode_count = evaluator.repeated_episode_count
        while self.phase is not Phase.MODEL_DROPPED and self.total_episode_count < self.budget:
            next_step = self._select_next_step()
            if isinstance(next_step, Solution):
                yield self._run_round(next_step, evaluator)
            elif next_step is Phase.MODEL_CONFIRMED:
                self.phase = next_step
                return
            else:
                self._drop_model()
        if self.phase is Phase.MODEL_DROPPED:
            for row in super().run_iterations(evaluator, tolerate_failures):
                yield row | {"iteration": row["iteration"] + self.round_count}

    @property
    def _policy_json(self) -> str:
        return serialize_policy(self.problem.policy, include_inputs=False)

    @_policy_json.setter
    def _policy_json(self, policy_json: str) -> None:
        self.problem = self.problem.with_policy(deserialize_policy(policy_json))

    def _select_next_step(self) -> Solution[Policy] | Phase:
        """Return the next candidate for the robot, or else the next training phase.

        The candidate is the incumbent at first, and again while its return is unconfirmed.
        """
        incumbent = self._incumbent_solution
        if self.round_count == 0:
            return incumbent
        model = self._get_model(self.round_count)
        self._on_status("learning in the model")
        candidate = model.improve_solution(incumbent, self.seed + self.round_count)
        if candidate is None:
            return Phase.MODEL_DROPPED
        predicted_gain = self._predict_gain(model, candidate)
        prediction = model.predict_return(candidate)
        has_relevant_gain = is_gain_relevant(predicted_gain, prediction, self.config.comparison)
        has_incumbent_failed = not np.isfinite(self.incumbent.returns).all()
        needs_new_candidate = has_relevant_gain or has_incumbent_failed
        if not needs_new_candidate and not self.is_unconfirmed:
            return Phase.MODEL_CONFIRMED
        if self.rejection_count >= self.config.trainer.max_rejection_count:
            return Phase.MODEL_DROPPED
        return candidate if needs_new_candidate else incumbent

    def _drop_model(self) -> None:
        setup = self._factory.create_setup(
            self.problem, self.budget, warm_start=self._incumbent_solution
        )
        self.optimizer = setup.optimizer
        self.phase = Phase.MODEL_DROPPED
        self._on_status(MODEL_DROPPED_STATUS)

    def _predict_gain(self, model: ModelPolicySearch, candidate: Solution[Policy]) -> float:
        gain = model.predict_gain(candidate, self._incumbent_solution)
        if not self._uses_residual_correction:
            return gain
        # The residual correction is accurate only near its reference episode, so the gain is
        # limited by the incumbent's measured return.
        measured_return = self.incumbent.returns.mean().item()
        return min(gain, model.predict_return(candidate).mean - measured_return)

    def _run_round(self, candidate: Solution[Policy], evaluator: Evaluator) -> MetricsRow:
        """Run one episode of `candidate`. The trainer's state changes only after the episode."""
        comparison_config = self.config.comparison
        rng = create_rng(self.seed, RandomStream.TRAINING, self.round_count)
        conditions = self.problem.task.sample_conditions(rng, 1)
        prediction = self._get_model(self.round_count).predict_return(candidate)
        candidate_batch = candidate.members[None]
        evaluation = evaluator.evaluate_candidates(candidate.policy, candidate_batch, conditions)
        measured_return = evaluation.returns.item()
        refitted_model = self._get_model(self.round_count + 1)
        is_accepted = self._update_incumbent(
            candidate, evaluation.returns[0], prediction, refitted_model
        )
        self.last_fault = evaluation.first_fault or self.last_fault
        self.repeated_episode_count = evaluator.repeated_episode_count
        refitted_prediction = refitted_model.predict_return(candidate)
        self.is_unconfirmed = (
            prediction.is_contradicted_by(measured_return, comparison_config)
            or refitted_prediction.is_contradicted_by(measured_return, comparison_config)
            or not self.is_successful(candidate)
        )
        self.round_count += 1
        self.episode_count += 1
        self.phase = Phase.MODEL_BASED
        self.rejection_count = 0 if is_accepted else self.rejection_count + 1
        self._on_status(
            f"episode {self.total_episode_count}: return {format_return(measured_return)}, "
            f"predicted {format_return(prediction.mean, prediction.sigma)}"
        )
        return create_episode_row(
            iteration=self.round_count,
            episode_count=self.total_episode_count,
            episode_return=measured_return,
            controller_return=self.incumbent.returns.mean().item(),
        )

    def _update_incumbent(
        self,
        candidate: Solution[Policy],
        returns: Array,
        prediction: ReturnPrediction,
        model: ModelPolicySearch,
    ) -> bool:
        """Record one episode's (1,) `returns`, and return whether `candidate` is accepted."""
        if candidate == self._incumbent_solution:
            self.incumbent.record_returns(np.append(self.incumbent.returns, returns))
            return self.round_count == 0
        is_better = self._has_higher_return(candidate, returns.item(), prediction, model)
        if np.isfinite(returns).all():
            is_better = rank_by_success(
                has_higher_return=is_better,
                is_candidate_successful=self.is_successful(candidate),
                is_incumbent_successful=self.is_successful(self._incumbent_solution),
            )
        if is_better:
            self.incumbent.replace_controller(candidate.members, returns)
            self.problem = self.problem.with_policy(candidate.policy)
        return is_better

    def _has_higher_return(
        self,
        candidate: Solution[Policy],
        measured_return: float,
        prediction: ReturnPrediction,
        model: ModelPolicySearch,
    ) -> bool:
        if not measured_return > self.incumbent.initial_returns.mean():
            return False
        config = self.config.comparison
        required_gain = compute_required_gain(
            predicted_gain=self._predict_gain(model, candidate),
            is_prediction_contradicted=prediction.is_contradicted_by(measured_return, config),
            incumbent_prediction=model.predict_return(self._incumbent_solution),
            config=config,
        )
        return bool(measured_return - self.incumbent.returns.mean() > required_gain)

    def _get_model(self, episode_count: int) -> ModelPolicySearch:
        if episode_count not in self._models:
            self._models = {episode_count: self._fit_model(episode_count)}
        return self._models[episode_count]

    def _fit_model(self, episode_count: int) -> ModelPolicySearch:
        """Fit and save the model of the run's first `episode_count` scored episodes."""
        from bpe_ros.identification.shooting.fit import fit_dynamics

        problem = self.problem
        task = problem.robot_task
        config = self.config.model_search
        episodes = read_recorded_episodes(self._run_path, task.robot, episode_count)
        if not episodes:
            posterior = create_initial_posterior(problem, config)
            return ModelPolicySearch(problem, self._factory, posterior)
        self._on_status("fitting the model")
        recordings = [episode.trajectory for episode in episodes[-config.max_recording_count :]]
        posterior = fit_dynamics(task.robot, create_prior(problem), recordings).posterior
        reference = None
        if self._uses_residual_correction:
            reference = find_best_complete_episode(self._run_path, episodes, task.step_count)
        if reference is not None:
            posterior = remove_inconsistent_samples(problem, posterior, reference.parameters)
        create_fitted_model(task.robot, posterior).save(self._run_path)
        return ModelPolicySearch(problem, self._factory, posterior, reference)
