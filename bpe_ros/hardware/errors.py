"""The exception for a fault that the policy is responsible for."""

from bpe_ros.core.faults import Fault


class PolicyFaultError(Exception):
    """The policy violated a limit or failed.

    This is not a `FaultError`, because that marks an episode as invalid, to be repeated.
    """

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault)
        self.fault = fault
