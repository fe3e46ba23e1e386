"""Converts a planned swing-up to an ONNX model: the law of `kernels/plan_tracker.py`, unbranched.

Every tensor is a matrix. A knot is selected by a row of weights, so no operator needs an index.
"""

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto

from bpe_ros.app.onnx_graph import INPUT_NAME, OUTPUT_NAME, GraphBuilder
from bpe_ros.core.arrays import Array
from bpe_ros.kernels import plan_tracker
from bpe_ros.kernels.plan_tracker import HISTORY_INDEX, TrackerLaw

MEMORY_NAME = "memory"
NEXT_MEMORY_NAME = "next_memory"
PHASE_TOLERANCE = 1e-3  # keeps float32 rounding of the phase from selecting the previous knot


def serialize_tracker(law: TrackerLaw, metadata: Mapping[str, str]) -> bytes:
    """Return the model of the first controller of `law`, for one robot.

    The inputs are (1, 2 joints) `observation` and `memory`. The outputs are (1, driven) `action`
    and `next_memory`.
    """
    graph = _TrackerGraph(law)
    graph.add_control_step()
    memory_shape = (1, law.memory_size)
    return graph.serialize_model(
        inputs={INPUT_NAME: (1, len(law.error_weights)), MEMORY_NAME: memory_shape},
        outputs={OUTPUT_NAME: (1, len(law.lower)), NEXT_MEMORY_NAME: memory_shape},
        metadata=metadata,
    )


class _TrackerGraph(GraphBuilder):
    def __init__(self, law: TrackerLaw) -> None:
        super().__init__()
        self._law = law
        self._knot_count, self._state_size = law.states.shape
        self._joint_count = len(law.is_continuous)
        self._driven_count = len(law.lower)
        self._knots = np.arange(self._knot_count, dtype=float)[None]

    def add_control_step(self) -> None:
        law = self._law
        mode = self._select_columns(MEMORY_NAME, law.memory_size, plan_tracker.MODE_INDEX)
        is_new = self.add_node("Equal", mode, plan_tracker.NEW_MODE)
        history = self._add_history(is_new)
        history_size = self._state_size - 2 * self._joint_count
        averaging = np.kron(
            np.kron(np.eye(history_size // self._driven_count), np.ones((law.stride, 1))),
            np.eye(self._driven_count),
        )
        mean_history = self.add_node("MatMul", history, averaging.astype(float) / law.stride)
        state = self.add_node("Concat", INPUT_NAME, mean_history, axis=1)

        is_tracking, phase = self._add_mode_update(state, mode, is_new)
        weights = self._add_interpolation_weights(phase)
        error = self._add_error(state, self.add_node("MatMul", weights, law.states))
        tracking_command, rate = self._add_tracking_law(error, weights, phase)
        command = self.add_node(
            "Where", is_tracking, tracking_command, self._add_resting_law(error)
        )
        if law.commands_position:
            offset = self.add_node("Sub", state, error)
            offset = self._select_columns(offset, self._state_size, 0, self._driven_count)
            command = self.add_node("Add", command, offset)

        stored_size = law.memory_size - HISTORY_INDEX
        previous = self._select_columns(history, stored_size, 0, self._driven_count)
        change = self.add_clip(
            self.add_node("Sub", command, previous), -law.max_change, law.max_change
        )
        command = self.add_clip(self.add_node("Add", previous, change), law.lower, law.upper)
        self.add_node("Identity", self._add_friction(command), output_name=OUTPUT_NAME)

        mode = self.add_node(
            "Where", is_tracking, plan_tracker.TRACKING_MODE, plan_tracker.RESTING_MODE
        )
        # The control period is constant here, so the memory's time stays 0.
        header = self.add_node("Concat", mode, phase, np.zeros((1, 1)), rate, axis=1)
        commands = self.add_node("Concat", command, history, axis=1)
        commands = self._select_columns(commands, stored_size + self._driven_count, 0, stored_size)
        self.add_node("Concat", header, commands, axis=1, output_name=NEXT_MEMORY_NAME)

    def _select_columns(self, matrix: str, size: int, first_index: int, count: int = 1) -> str:
        return self.add_node("MatMul", matrix, np.eye(size, count, -first_index))

    def _add_history(self, is_new: str) -> str:
        """Return the stored commands, or those of a robot at rest in the first step."""
        law = self._law
        size = law.memory_size - HISTORY_INDEX
        repetition = np.tile(np.eye(self._driven_count), size // self._driven_count)
        initial: str | Array = law.rest_command[None] @ repetition
        if law.commands_position:
            selection = np.eye(2 * self._joint_count, self._driven_count)
            initial = self.add_node("MatMul", INPUT_NAME, selection @ repetition)
        stored = self._select_columns(MEMORY_NAME, law.memory_size, HISTORY_INDEX, size)
        return self.add_node("Where", is_new, initial, stored)

    def _add_error(self, state: str, references: str | Array) -> str:
        """Return the (rows, state) wrapped errors from (rows, state) `references`."""
        law = self._law
        padding = (0, self._state_size - self._joint_count)
        difference = self.add_node("Sub", state, references)
        turn_count = self.add_node("Round", self.add_node("Div", difference, 2 * np.pi))
        is_wrapped = np.pad(law.is_continuous & ~law.is_ignored, padding)
        shift = self.add_node(
            "Add",
            self.add_node("Mul", turn_count, np.where(is_wrapped, 2 * np.pi, 0.0)),
            self.add_node("Mul", difference, np.pad(law.is_ignored, padding).astype(float)),
        )
        spreading = np.eye(self._state_size)
        if law.commands_position:  # a joint's earlier commands are shifted with it
            for index in range(2 * self._joint_count, self._state_size, self._driven_count):
                spreading[: self._driven_count, index : index + self._driven_count] = np.eye(
                    self._driven_count
                )
        return self.add_node("Sub", difference, self.add_node("MatMul", shift, spreading))

    def _add_costs(self, errors: str) -> str:
        """Return the (1, knots) costs of (knots, state) errors, or of one error at every knot."""
        law = self._law
        weights = np.pad(law.error_weights, (0, self._state_size - len(law.error_weights)))
        matrices = law.cost_to_go + np.diag(weights)
        errors = self.add_node("Add", errors, np.zeros(law.states.shape))
        costs = self.add_node("Einsum", errors, matrices, errors, equation="ki,kij,kj->k")
        return self.add_node("Add", costs, 0 * self._knots)

    def _add_interpolation_weights(self, phase: str) -> str:
        distances = self.add_node("Abs", self.add_node("Sub", phase, self._knots))
        return self.add_node("Max", self.add_node("Sub", 1, distances), 0)

    def _select_at_knot(self, values: str, phase: str, offset: float) -> str:
        """Return the (1, 1) element of (1, knots) `values` at the floor of `phase` + `offset`."""
        knot = self.add_node("Floor", self.add_node("Add", phase, offset + PHASE_TOLERANCE))
        selected = self.add_node("Where", self.add_node("Equal", knot, self._knots), values, 0)
        return self.add_node("MatMul", selected, np.ones((self._knot_count, 1)))

    def _add_mode_update(self, state: str, mode: str, is_new: str) -> tuple[str, str]:
        """Return whether the plan is tracked in this step, and the phase."""
        law = self._law
        phase = self._select_columns(MEMORY_NAME, law.memory_size, plan_tracker.PHASE_INDEX)
        rate = self._select_columns(MEMORY_NAME, law.memory_size, plan_tracker.RATE_INDEX)
        phase = self.add_node("Add", phase, self.add_node("Div", rate, law.stride))
        phase = self.add_node("Min", phase, self._knot_count - 1)
        reference = self.add_node("MatMul", self._add_interpolation_weights(phase), law.states)
        cost = self._select_at_knot(self._add_costs(self._add_error(state, reference)), phase, 0.5)
        is_continued = self.add_node(
            "And",
            self.add_node("Equal", mode, plan_tracker.TRACKING_MODE),
            self.add_node("Less", cost, law.exit_cost),
        )
        costs = self._add_costs(self._add_error(state, law.states))
        max_cost = self.add_node("Where", is_new, law.exit_cost, law.entry_cost)
        can_join = self.add_node("Less", self.add_node("ReduceMin", costs, axes=[1]), max_cost)
        nearest_knot = self.add_node("ArgMin", costs, axis=1)
        nearest_knot = self.add_node("Cast", nearest_knot, to=TensorProto.FLOAT)
        joined_phase = self.add_node("Where", can_join, nearest_knot, 0)
        return (
            self.add_node("Or", is_continued, can_join),
            self.add_node("Where", is_continued, phase, joined_phase),
        )

    def _add_tracking_law(self, error: str, weights: str, phase: str) -> tuple[str, str]:
        """Return the command and the rate of the phase."""
        law = self._law
        command_gains = law.gains[0, :, : self._driven_count]
        feedback = self.add_node("Einsum", weights, command_gains, error, equation="bk,kds,bs->bd")
        command = self.add_node("Sub", self.add_node("MatMul", weights, law.commands[0]), feedback)
        rate_changes = self.add_node("MatMul", error, law.gains[0, :, -1].T)
        rate = self.add_node("Sub", 1, self._select_at_knot(rate_changes, phase, 0))
        return command, self.add_clip(
            rate, plan_tracker.MIN_PHASE_RATE, plan_tracker.MAX_PHASE_RATE
        )

    def _add_resting_law(self, error: str) -> str:
        law = self._law
        joint_count = self._joint_count
        gains = law.rest_gains[0].T
        is_passive = np.arange(joint_count) >= self._driven_count
        is_passive_state = np.pad(np.tile(is_passive, 2), (0, self._state_size - 2 * joint_count))
        feedback = self.add_node("MatMul", error, gains * ~is_passive_state[:, None])
        position = self._select_columns(error, self._state_size, 0, joint_count)
        velocity = self._select_columns(error, self._state_size, joint_count, joint_count)
        features = self.add_node("Concat", self.add_node("Sin", position), velocity, axis=1)
        cosines = self.add_node("Cos", self.add_node("Concat", position, position, axis=1))
        passive_gains = (gains * is_passive_state[:, None])[: 2 * joint_count]
        varying_gains = passive_gains * np.tile(law.rest_coupling, 2).T
        damping = self.add_node(
            "Add",
            self.add_node("MatMul", features, passive_gains - varying_gains),
            self.add_node("MatMul", self.add_node("Mul", features, cosines), varying_gains),
        )
        bound = law.max_damping_command[0]
        feedback = self.add_node("Add", feedback, self.add_clip(damping, -bound, bound))
        return self.add_node("Sub", law.rest_command * (not law.commands_position), feedback)

    def _add_friction(self, command: str) -> str:
        law = self._law
        observation_size = 2 * self._joint_count
        velocity = self._select_columns(
            INPUT_NAME, observation_size, self._joint_count, self._driven_count
        )
        direction = self.add_clip(self.add_node("Div", velocity, law.friction_speed), -1, 1)
        amplified_command = self.add_node("Mul", command, plan_tracker.DEAD_ZONE_SLOPE)
        dead_zone = self.add_clip(amplified_command, -law.dead_zone[0], law.dead_zone[0])
        command = self.add_node(
            "Sum", command, dead_zone, self.add_node("Mul", direction, law.friction[0])
        )
        return self.add_clip(command, law.lower, law.upper)
