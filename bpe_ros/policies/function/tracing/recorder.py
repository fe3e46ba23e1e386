"""Records the branch decisions of one call of the traced function."""

from collections.abc import Sequence
from dataclasses import dataclass

from bpe_ros.policies.function.tracing.errors import UntraceableFunctionError
from bpe_ros.policies.function.tracing.graph import ExpressionGraph, Node


@dataclass(frozen=True)
class TracingConfig:
    """Limits beyond which tracing would take longer than it saves.

    Attributes:
        max_path_count: the largest number of calls of the function, over all modes.
        max_decision_count: the largest number of branches on a symbol in one call.
        max_mode_count: the largest number of distinct layouts of the memory.
        max_node_count: the largest number of distinct expressions, over all paths.
        max_instruction_count: the program length at which a program is about as slow as Python.
        max_index: the largest magnitude of a symbolic integer that is used as an index.
        max_unrolled_exponent: the largest integer exponent that is computed by multiplication.
    """

    max_path_count: int = 5_000
    max_decision_count: int = 200
    max_mode_count: int = 64
    max_node_count: int = 200_000
    max_instruction_count: int = 10_000
    max_index: int = 16
    max_unrolled_exponent: int = 4


DEFAULT_TRACING_CONFIG = TracingConfig()


class PathRecorder:
    """Replays the first decisions of a path, and takes the true branch at each later one.

    Attributes:
        decisions: the value of each condition on the current path, in the order of evaluation.
        checked_nodes: the nodes on the current path that must be finite, because Python would raise
            an exception otherwise.
    """

    def __init__(self, graph: ExpressionGraph, config: TracingConfig) -> None:
        self.graph = graph
        self.config = config
        self.start_path(())

    def start_path(self, initial_decisions: Sequence[bool]) -> None:
        self._initial_decisions = initial_decisions
        self.decisions: dict[Node, bool] = {}
        self.checked_nodes: list[Node] = []

    def decide_condition(self, condition: Node) -> bool:
        """Return the value of `condition` on the current path."""
        if condition in self.decisions:
            return self.decisions[condition]
        depth = len(self.decisions)
        if depth >= self.config.max_decision_count:
            raise UntraceableFunctionError(
                f"makes over {depth} decisions in one call, as in a loop that depends on the state"
            )
        decision = True
        if depth < len(self._initial_decisions):
            decision = self._initial_decisions[depth]
        self.decisions[condition] = decision
        return decision
