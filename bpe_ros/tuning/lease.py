"""Temporary changes to other nodes' parameters, which can be undone after any kind of exit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Protocol

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault
from bpe_ros.tuning.lease_store import LeasedParameter, LeaseStore
from bpe_ros.tuning.values import ParameterValues, check_values, format_values

LeasedParameters = dict[str, dict[str, LeasedParameter]]
"""Leased parameters by node name, and then by parameter name."""


class ValueRefusedError(BpeError):
    """A node rejected a value, or accepted it and stored a different value."""


class ParameterClient(Protocol):
    """Access to the tuned nodes. Each method may raise `BpeError`."""

    def get_value(self, node: str, name: str) -> Any:
        """Return the value of a parameter, or None if `node` does not have it."""

    def read_values(self, names: Mapping[str, Iterable[str]]) -> ParameterValues:
        """Return the values of the parameters that `names` lists by node. All must exist."""

    def set_values(self, values: ParameterValues) -> None:
        """Set `values`. After a `ValueRefusedError`, a subset of `values` may be set."""

    def restore_values(self, values: ParameterValues) -> None:
        """Set `values` on every reachable node, and then raise `BpeError` if any node failed."""


def create_leased_parameters(
    original_values: ParameterValues, trials: Sequence[ParameterValues]
) -> LeasedParameters:
    """Pair each of `original_values` with the same parameter's values in `trials`."""
    leased_parameters: LeasedParameters = {node: {} for node in original_values}
    for node, node_originals in original_values.items():
        for name, original in node_originals.items():
            trial_values = [trial[node][name] for trial in trials]
            parameter = LeasedParameter(original=original, trial_values=trial_values)
            leased_parameters[node][name] = parameter
    return leased_parameters


def find_unrestored_values(
    client: ParameterClient, leased_parameters: LeasedParameters
) -> ParameterValues:
    """Return the original values of the `leased_parameters` that still hold a trial's value.

    Any other value was set by the user or by a restart of the node, and is omitted.
    """
    original_values: ParameterValues = {}
    for node, parameters in leased_parameters.items():
        for name, parameter in parameters.items():
            value = client.get_value(node, name)
            if value != parameter.original and value in parameter.trial_values:
                original_values.setdefault(node, {})[name] = parameter.original
    return original_values


class ParameterLease:
    """Sets trial values on `node_names`, after recording the original values in `store`.

    Attributes:
        original_values: the values that `release` restores; empty while no trial's values are set.
    """

    def __init__(
        self,
        client: ParameterClient,
        store: LeaseStore,
        node_names: Iterable[str],
        log_warning: Callable[[str], object],
    ) -> None:
        self.original_values: ParameterValues = {}
        self._client = client
        self._store = store
        self._node_names = list(node_names)
        self._log_warning = log_warning
        self._locks: ExitStack | None = None

    def acquire(self) -> None:
        """Lock the nodes until `close`, and undo a killed run's trial. Later calls do nothing."""
        if self._locks is not None:
            return
        with ExitStack() as locks:
            for node in self._node_names:
                locks.enter_context(self._store.lock_node(node))
            self._recover_interrupted_trial()
            self._locks = locks.pop_all()

    def apply_values(self, values: ParameterValues) -> None:
        """Set all of `values`. On `ValueRefusedError` the nodes keep their previous values."""
        self.acquire()
        if not self.original_values:
            self._recover_interrupted_trial()  # the last `release` may have failed
        previous_values = self._client.read_values(values)
        if not self.original_values:
            self.original_values = previous_values
        trials = [previous_values, values]
        for node, parameters in create_leased_parameters(self.original_values, trials).items():
            self._store.save_parameters(node, parameters)
        try:
            self._client.set_values(values)
        except ValueRefusedError:
            self._client.restore_values(previous_values)
            raise

    def check_current_values(self, expected_values: ParameterValues) -> Fault | None:
        """Return a fault if a node's parameter differs from `expected_values`."""
        return check_values(self._client.read_values(expected_values), expected_values)

    def release(self) -> None:
        """Restore `original_values`. If that fails, the records remain for a later recovery."""
        original_values = self.original_values
        self.original_values = {}
        self._client.restore_values(original_values)
        self._store.discard_parameters(original_values)

    def close(self) -> None:
        """Unlock the nodes."""
        if self._locks is not None:
            self._locks.close()

    def _recover_interrupted_trial(self) -> None:
        leased_parameters = {node: self._store.load_parameters(node) for node in self._node_names}
        original_values = find_unrestored_values(self._client, leased_parameters)
        if original_values:
            self._client.restore_values(original_values)
            restored_text = format_values(original_values)
            self._log_warning(f"an interrupted trial left its values; restored {restored_text}")
        self._store.discard_parameters(leased_parameters)
