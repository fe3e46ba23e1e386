"""The training session, which connects a trainer to the run directory that stores its progress."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import lock_directory
from bpe_ros.core.parameterization import Solution
from bpe_ros.settings import Settings
from bpe_ros.simulation.evaluator import Evaluator, EvaluatorCallbacks
from bpe_ros.storage.checkpoint import CheckpointStore
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.controller_file import load_controller, save_controller
from bpe_ros.storage.data_files import record_data_files
from bpe_ros.storage.metrics import MetricsRow
from bpe_ros.storage.outcome import Outcome, Platform, SuccessRate
from bpe_ros.storage.returns import ReturnEstimate
from bpe_ros.storage.run_directory import RunDirectory, create_run_directory
from bpe_ros.storage.run_settings import load_resumed_settings
from bpe_ros.storage.snapshot import create_snapshot
from bpe_ros.storage.snapshot_files import find_code_files
from bpe_ros.training.base_trainer import BaseTrainer
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG, TrainingConfig
from bpe_ros.training.evaluator_factory import create_evaluator
from bpe_ros.training.logging_evaluator import LoggingEvaluator
from bpe_ros.training.planning import ParameterDiscovery, plan_training
from bpe_ros.training.problem import Problem

EvaluatorFactory = Callable[[EvaluatorCallbacks], Evaluator]
StatusCallback = Callable[[str], None]


def _ignore_event(event: object) -> None:
    pass


class Session:
    """A run that is open for learning. `open_session` creates one.

    Attributes:
        settings: the run's settings, with `run_dir` and `episodes` resolved.
    """

    def __init__(
        self, settings: Settings, trainer: BaseTrainer, run: RunDirectory, on_status: StatusCallback
    ) -> None:
        """Restore `trainer` from the checkpoint in `run`, or else write the run's first files."""
        self.settings = settings
        self.trainer = trainer
        self.run = run
        self._on_status = on_status
        self._store = CheckpointStore(run)
        self._latest_estimate = ReturnEstimate()  # the final return, until the first comparison
        self._success_rate: SuccessRate | None = None
        self._measured_solution: Solution[Any] | None = None  # the subject of `_success_rate`
        if not self._store.restore_trainer(trainer):
            save_controller(self.controller, run.initial_controller_path)
            self.save_checkpoint()
        elif trainer.episode_count > trainer.budget:
            raise BpeError(
                f"episodes is {trainer.budget}, but the run has spent {trainer.episode_count}"
            )
        elif trainer.keep_incumbent and run.outcome_path.exists():
            self._success_rate = run.load_outcome().success_rate
            self._measured_solution = load_controller(run.controller_path).solution

    @property
    def problem(self) -> Problem:
        return self.trainer.problem

    @property
    def controller(self) -> Controller:
        """The controller that the run would return now."""
        return Controller.for_robot(self.trainer.solution, self.problem.task.robot)

    @property
    def outcome(self) -> Outcome:
        trainer = self.trainer
        incumbent = trainer.incumbent
        initial_return = ReturnEstimate()
        final_return = self._latest_estimate
        if trainer.keep_incumbent:
            is_stochastic = trainer.is_stochastic
            initial_return = ReturnEstimate.from_returns(incumbent.initial_returns, is_stochastic)
            final_return = ReturnEstimate.from_returns(incumbent.returns, is_stochastic)
        task = self.problem.task
        default_budget = task.default_budget
        if self.settings.is_on_robot:
            default_budget = trainer.config.budget.robot_budget
        success_rate = self._success_rate if trainer.solution == self._measured_solution else None
        # A robot's success rate is computed from its recordings, so it is never pending.
        needs_simulated_rate = task.success_criterion is not None and not self.settings.is_on_robot
        return Outcome(
            initial_return=initial_return,
            final_return=final_return,
            platform=Platform.from_settings(self.settings),
            is_replaced=incumbent.is_replaced,
            last_fault=trainer.last_fault,
            phase=trainer.phase,
            backtrack_fraction=trainer.backtrack_fraction,
            success_rate=success_rate,
            requires_success=not task.is_benchmark or trainer.budget >= default_budget,
            is_success_rate_pending=needs_simulated_rate and success_rate is None,
        )

    def learn(
        self,
        evaluator: Evaluator | EvaluatorFactory,
        on_iteration: Callable[[MetricsRow], None] = _ignore_event,
    ) -> None:
        """Train for the remaining episodes of the budget.

        Args:
            evaluator: an `Evaluator`, which the caller closes, or a factory that takes
                `EvaluatorCallbacks`, whose result the session closes. A robot's evaluator is passed
                one episode at a time.
            on_iteration: receives the metrics of each iteration.
        """
        try:
            with ExitStack() as stack:
                self._run_iterations(self._open_evaluator(evaluator, stack), on_iteration)
            self._update_success_rate()
            self.save_checkpoint()
        except KeyboardInterrupt:
            with suppress(BpeError):  # on an error, the success rate stays pending
                self._save_pending_success_rate()
            raise

    def save_checkpoint(self) -> None:
        self._store.save_checkpoint(self.trainer, self.controller, self.outcome)

    def require_valid_controller(self) -> None:
        """Raise `BpeError` if the controller failed an episode or the success criterion."""
        fault = self.outcome.check_controller()
        if fault is not None:
            raise BpeError(f"the run failed: {fault}. See {self.run.report_path}")

    def _run_iterations(
        self, evaluator: Evaluator, on_iteration: Callable[[MetricsRow], None]
    ) -> None:
        is_on_robot = self.settings.is_on_robot
        next_checkpoint_time = -math.inf
        for row in self.trainer.run_iterations(evaluator):
            self._store.add_metrics_row(row)
            if not math.isnan(row["controller_return"]):
                self._latest_estimate = ReturnEstimate(
                    mean=row["controller_return"], standard_error=row["controller_error"]
                )
            if is_on_robot:
                self._update_success_rate()
            if is_on_robot or time.monotonic() >= next_checkpoint_time:
                self.save_checkpoint()
                next_checkpoint_time = time.monotonic() + self.trainer.config.checkpoint_period_s
            on_iteration(row)

    def _update_success_rate(self) -> None:
        solution = self.trainer.solution
        self._success_rate = self.trainer.measure_success_rate(solution)
        self._measured_solution = solution

    def _save_pending_success_rate(self) -> None:
        """Measure and save the success rate of the stored controller, if the rate is pending.

        The trainer's controller is not used, since an interrupt may leave its state inconsistent.
        """
        outcome = self.run.load_outcome()
        if not outcome.is_success_rate_pending:
            return
        solution = self.problem.attach_inputs(load_controller(self.run.controller_path).solution)
        success_rate = self.trainer.measure_success_rate(solution)
        self.run.save_outcome(
            replace(outcome, success_rate=success_rate, is_success_rate_pending=False)
        )

    def _open_evaluator(
        self, evaluator_or_factory: Evaluator | EvaluatorFactory, stack: ExitStack
    ) -> Evaluator:
        """Return the evaluator for the trainer. Each new evaluator is registered in `stack`."""

        def open_inner_evaluator(on_episode_start: Callable[[], None]) -> Evaluator:
            if isinstance(evaluator_or_factory, Evaluator):
                return evaluator_or_factory
            callbacks = EvaluatorCallbacks(
                on_episode_start=on_episode_start, on_status=self._on_status
            )
            return stack.enter_context(evaluator_or_factory(callbacks))

        if not self.settings.is_on_robot:
            return open_inner_evaluator(on_episode_start=lambda: None)
        task = self.problem.task
        evaluator = LoggingEvaluator(open_inner_evaluator, task, self.run.path, self.trainer.config)
        return stack.enter_context(evaluator)


@contextmanager
def open_session(
    settings: Settings,
    discover_parameters: ParameterDiscovery | None = None,
    *,
    on_status: StatusCallback = _ignore_event,
    config: TrainingConfig = DEFAULT_TRAINING_CONFIG,
) -> Iterator[Session]:
    """Validate `settings`, and then create or reopen the run's directory and lock it.

    Args:
        discover_parameters: queries the tuned nodes for their parameters. It is called only for a
            new run with the setting `tune`.
        on_status: receives messages for the user about the current step, during `Session.learn`.
    """
    if settings.resume:
        settings = load_resumed_settings(settings)
    with record_data_files(find_code_files(settings).values()) as data_paths:
        plan = plan_training(settings, discover_parameters, config)
        plan.run_user_code()
    if settings.resume:
        snapshot = RunDirectory(settings.run_dir or "").load_snapshot()
        if snapshot is not None:
            snapshot.require_unchanged_data(data_paths)
    run = create_run_directory(settings.run_dir, "tuning" if settings.tune else settings.task)
    with lock_directory(run.path):
        if not settings.resume:
            run.require_empty(", or add resume:=true to continue it")
            run.save_settings(settings)
        settings = settings.replace(run_dir=run.path, episodes=plan.budget)
        session = Session(settings, plan.create_trainer(run.path, on_status), run, on_status)
        if not run.has_snapshot:
            create_snapshot(settings, run.path, data_paths)
        run.save_settings(settings)
        yield session


@contextmanager
def open_local_session(
    settings: Settings, config: TrainingConfig = DEFAULT_TRAINING_CONFIG
) -> Iterator[tuple[Session, Evaluator]]:
    """Open a simulated run, together with the evaluator that `settings` select."""
    if settings.is_on_robot:
        cause = "tune" if settings.tune else "backend robot"
        raise BpeError(f"{cause} needs the ROS nodes: use `bpe learn` without --no-ros")
    with (
        open_session(settings, config=config) as session,
        create_evaluator(session.problem, session.settings) as evaluator,
    ):
        yield session, evaluator
