"""The runner's evaluator for tuning: has the keeper set a candidate's values, and scores them."""

import math
import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode, FaultError
from bpe_ros.core.process import shutdown_requested
from bpe_ros.core.safety import Watchdog
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.periodic import run_in_background
from bpe_ros.ros.common.polling_node import create_polling_node
from bpe_ros.ros.common.safety import KEEPER_TOPICS, SafetyClient
from bpe_ros.ros.tuning.parameter_client import open_parameter_client
from bpe_ros.ros.tuning.score_sources import SCORE_SOURCES
from bpe_ros.ros.tuning.score_sources.base import ScoreSourceContext, TrialScore, TrialStoppedError
from bpe_ros.ros.tuning.service_caller import DEFAULT_SERVICE_CALL_CONFIG
from bpe_ros.simulation.evaluator import (
    RUNNING_STATUS,
    EpisodeRecord,
    EvaluationResult,
    Evaluator,
    EvaluatorCallbacks,
)
from bpe_ros.tuning.lease import (
    LeasedParameters,
    ValueRefusedError,
    create_leased_parameters,
    find_unrestored_values,
)
from bpe_ros.tuning.lease_store import LeaseStore, NodeLockedError
from bpe_ros.tuning.messages import KeeperStatus, TrialRequest
from bpe_ros.tuning.parameterization import TunableParameters
from bpe_ros.tuning.supervisor import LEASE_TIMEOUT_S
from bpe_ros.tuning.task import TuningTask
from bpe_ros.tuning.values import ParameterValues, format_values

# The keeper's status no longer has the cause of a stop once it is armed again or restarted.
UNKNOWN_STOP_FAULT = Fault(FaultCode.INTERRUPTED, "the keeper stopped the trial, or was restarted")


@dataclass(frozen=True)
class TrialConfig:
    """The timing and the limits of trials.

    Attributes:
        heartbeat_period_s: the interval between two repetitions of a request.
        poll_period_s: the polling interval while waiting for the keeper or for a score.
        min_keeper_timeout_s: the minimum timeout for the keeper's status. Two consecutive service
            calls may block the keeper.
        startup_time_s: the delay before reporting that the score source is not ready.
        max_initial_refusal_count: the number of refused trials that ends the run, if no changed
            value has been accepted.
    """

    heartbeat_period_s: float = 0.1
    poll_period_s: float = 0.005
    min_keeper_timeout_s: float = LEASE_TIMEOUT_S + 2 * DEFAULT_SERVICE_CALL_CONFIG.timeout_s
    startup_time_s: float = 2.0
    max_initial_refusal_count: int = 10


DEFAULT_TRIAL_CONFIG = TrialConfig()


class TrialEvaluator(Evaluator):
    """Runs one trial for each call. `close` restores the parameters if the keeper has not."""

    def __init__(
        self,
        main_node: SettingsNode,
        task: TuningTask,
        callbacks: EvaluatorCallbacks,
        config: TrialConfig = DEFAULT_TRIAL_CONFIG,
    ) -> None:
        self._main_node = main_node
        self._settings = main_node.settings
        self._callbacks = callbacks
        self._config = config
        self._budget = self._settings.episodes or task.default_budget
        self._status = RUNNING_STATUS
        self._request: TrialRequest | None = None  # the request that the heartbeat repeats
        self._leased_parameters: LeasedParameters = {}
        self._accepted_values: ParameterValues | None = None  # the values that were last set
        self._has_accepted_change = False
        self._refusal_count = 0

        self._node = create_polling_node(main_node, "trials")
        context = ScoreSourceContext(
            main_node=main_node,
            node=self._node,
            wait_until=self._wait_until,
            report_status=self._report_status,
        )
        self._score_source = SCORE_SOURCES[task.score_source_kind](context)
        keeper_watchdog = Watchdog(max(config.min_keeper_timeout_s, self._settings.patience))
        self._keeper = SafetyClient(
            main_node, self._node, KEEPER_TOPICS, KeeperStatus.from_json, keeper_watchdog
        )
        self._resources = ExitStack()
        self._parameter_client = self._resources.enter_context(open_parameter_client())
        self._resources.enter_context(run_in_background(self._send_heartbeat))

    @property
    def status(self) -> str:
        return self._status

    def evaluate_candidates(
        self, policy: TunableParameters, candidates: Array, conditions: EpisodeConditions
    ) -> EvaluationResult:
        """Score one candidate. `candidates` is (1, M, n): M members of n parameters.

        `conditions` have no effect.
        """
        members = candidates[0]
        trial_values = policy.decode_values(members)
        is_original = trial_values == policy.get_original_values()
        self._score_source.prepare_trial()
        self._wait_for_permission()
        self._record_lease(policy, trial_values)
        request = TrialRequest(
            request_id=secrets.token_hex(4),
            stop_count=self._keeper_status.stop_count,
            values=trial_values,
        )
        try:
            score = self._run_trial(request, policy.format_parameters(members), is_original)
        except ValueRefusedError as error:
            self._count_refusal(error, is_original)
            fault = Fault(FaultCode.PARAMETER_REFUSED, str(error))
            return EvaluationResult.from_episode(-math.inf, fault)
        except FaultError as error:
            # A stopped trial is a failure, unless it had the original values.
            is_failure = isinstance(error, TrialStoppedError) and not is_original
            record = EpisodeRecord(needs_repeat=not is_failure)
            return EvaluationResult.from_episode(-math.inf, error.fault, record)
        finally:
            self._request = None
        return EvaluationResult.from_episode(score.value, score.fault)

    def close(self) -> None:
        with self._resources:
            try:
                self._score_source.close()
            finally:
                self._restore_parameters()

    @property
    def _keeper_status(self) -> KeeperStatus:
        assert self._keeper.status is not None
        return self._keeper.status

    def _run_trial(
        self, request: TrialRequest, parameter_lines: list[str], is_original: bool
    ) -> TrialScore:
        self._callbacks.on_episode_start()
        self._score_source.discard_pending_scores()
        self._execute_request(request)
        self._accepted_values = request.values
        if not is_original:
            self._has_accepted_change = True
        self._report_status(RUNNING_STATUS)
        score = self._score_source.measure_score(parameter_lines)
        end_request = replace(request, request_id=f"{request.request_id}-end", is_trial_end=True)
        self._execute_request(end_request)
        return score

    def _record_lease(self, policy: TunableParameters, trial_values: ParameterValues) -> None:
        """Record the values to restore, in case the keeper dies during this trial."""
        original_values = self._keeper_status.original_values or self._read_original_values(policy)
        trials = [trial_values]
        if self._accepted_values is not None:
            trials.insert(0, self._accepted_values)
        self._leased_parameters = create_leased_parameters(original_values, trials)

    def _read_original_values(self, policy: TunableParameters) -> ParameterValues:
        """Read the values to restore, which the user may have changed since the run began."""
        initial_values = policy.get_original_values()
        current_values = self._parameter_client.read_values(initial_values)
        policy.validate_untuned_elements(current_values)
        if current_values != initial_values:
            self._main_node.get_logger().warning(
                f"the parameters have changed since the run began. {format_values(current_values)} "
                f"will be restored, but the result is compared with {format_values(initial_values)}"
            )
        return current_values

    def _count_refusal(self, error: ValueRefusedError, is_original: bool) -> None:
        """Raise `BpeError` if the refusal shows that the node cannot be tuned."""
        if is_original:
            raise BpeError(f"the original values cannot be set: {error}") from None
        self._refusal_count += 1
        refusal_limit = min(self._config.max_initial_refusal_count, max(1, self._budget // 2))
        if not self._has_accepted_change and self._refusal_count >= refusal_limit:
            raise BpeError(
                f"all {self._refusal_count} trials that changed a value were refused. "
                f"In the last, {error}"
            ) from None

    def _restore_parameters(self) -> None:
        client = self._parameter_client
        client.restore_values(find_unrestored_values(client, self._leased_parameters))
        store = LeaseStore(self._settings.run_dir)
        for node_name, parameters in self._leased_parameters.items():
            # A running keeper holds the lock, and updates the records itself.
            with suppress(NodeLockedError), store.lock_node(node_name):
                store.discard_parameters({node_name: parameters})

    def _wait_for_permission(self) -> None:
        """Wait until a new status shows that the keeper is armed, and a trial can be scored."""
        start_time = time.monotonic()
        self._keeper.status = None
        self._keeper.status_watchdog.feed()  # no status was received between trials
        while True:
            self._spin_once()
            source_fault = self._score_source.check_readiness()
            keeper_status = self._keeper.status
            elapsed_s = time.monotonic() - start_time
            if keeper_status is None:
                continue
            if not keeper_status.is_armed:
                start_time = time.monotonic()  # there is no timeout for arming
                self._report_disarmed(keeper_status.stop_fault)
            elif source_fault is None:
                return
            elif elapsed_s > self._settings.patience:
                raise BpeError(f"no trial could begin in {elapsed_s:.0f} s: {source_fault}")
            elif elapsed_s > self._config.startup_time_s:
                self._report_status(f"waiting: {source_fault}")

    def _report_disarmed(self, stop_fault: Fault | None) -> None:
        arm_command = self._keeper.format_arm_command()
        if stop_fault is None:
            self._report_status(f"not armed. To begin: {arm_command}")
        else:
            self._report_status(f"stopped: {stop_fault}. To continue: {arm_command}")

    def _execute_request(self, request: TrialRequest) -> None:
        self._request = request
        self._send_heartbeat()
        self._wait_until(lambda: self._keeper_status.request_id == request.request_id)
        fault = self._keeper_status.request_fault
        if fault is None:
            return
        if fault.code is FaultCode.PARAMETER_REFUSED:
            raise ValueRefusedError(fault.message)
        raise BpeError(fault.message)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        """Wait without a timeout, and raise `FaultError` if the keeper stops the trial."""
        assert self._request is not None
        while self._keeper_status.stop_count == self._request.stop_count:
            if condition():
                return
            self._spin_once()
        fault = self._keeper_status.stop_fault or UNKNOWN_STOP_FAULT
        if fault.code is FaultCode.STOP_REQUESTED:
            raise TrialStoppedError(fault)
        raise FaultError(fault)

    def _spin_once(self) -> None:
        if shutdown_requested.is_set():
            raise KeyboardInterrupt
        self._node.spin_once(self._config.poll_period_s)
        if self._keeper.status_watchdog.has_expired():
            raise BpeError(f"the keeper has stopped publishing on {KEEPER_TOPICS.status_topic}")

    def _send_heartbeat(self) -> float:
        """Repeat the current request, and return the seconds until the next repetition."""
        request = self._request  # read once, since another thread assigns `_request`
        if request is not None:
            self._keeper.send_request(request.to_json())
        return self._config.heartbeat_period_s

    def _report_status(self, status: str) -> None:
        self._status = status
        self._callbacks.on_status(status)
