"""Generates the regressions in which one common logging error is corrected."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.identification.checks.faults import FitFault, FitFaultCode
from bpe_ros.identification.regression.fit import TorqueProblem, create_torque_problem
from bpe_ros.identification.regression.regressor import WindowStates
from bpe_ros.identification.regression.windows import TorqueWindows
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.spec import STANDARD_GRAVITY_M_S2

CANDIDATE_GRAVITIES_M_S2 = (0.0, STANDARD_GRAVITY_M_S2)


@dataclass(frozen=True)
class HypothesisConfig:
    """Which hypotheses are generated.

    Attributes:
        min_gravity_difference_m_s2: the minimum difference between a candidate gravity and the
            configured gravity.
        max_all_pairs_joint_count: the number of joints above which only adjacent joints are
            swapped.
        min_swapped_sample_fraction: the fraction of the valid samples that a swap must retain for
            its cost to be comparable.
    """

    min_gravity_difference_m_s2: float = 1.0
    max_all_pairs_joint_count: int = 7
    min_swapped_sample_fraction: float = 0.7


DEFAULT_HYPOTHESIS_CONFIG = HypothesisConfig()


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A logging error, and the regression in which it is corrected."""

    fault: FitFault
    problem: TorqueProblem


class HypothesisGenerator:
    """Derives hypotheses from `problem`, the regression for `windows` under `gravity` in m/s²."""

    def __init__(
        self,
        model: RobotModel,
        gravity: float,
        windows: TorqueWindows,
        problem: TorqueProblem,
        config: HypothesisConfig = DEFAULT_HYPOTHESIS_CONFIG,
    ) -> None:
        self._model = model
        self._gravity = gravity
        self._windows = windows
        self._problem = problem
        self._config = config

    def generate_hypotheses(self) -> Iterator[Hypothesis]:
        """Yield hypotheses in order of complexity, and lazily, because regressors are expensive."""
        yield from self._generate_gravity_hypotheses()
        yield from self._generate_sign_hypotheses()
        yield from self._generate_swap_hypotheses()
        yield from self._generate_angle_hypotheses()

    def _generate_gravity_hypotheses(self) -> Iterator[Hypothesis]:
        for gravity in CANDIDATE_GRAVITIES_M_S2:
            if abs(gravity - self._gravity) > self._config.min_gravity_difference_m_s2:
                message = f"the efforts match gravity:={gravity:g}, not gravity:={self._gravity:g}"
                yield Hypothesis(
                    fault=FitFault(FitFaultCode.GRAVITY, message),
                    problem=create_torque_problem(self._model.tree, gravity, self._windows),
                )

    def _generate_sign_hypotheses(self) -> Iterator[Hypothesis]:
        windows = self._windows
        joint_count = self._model.joint_count
        single_flip_signs = 1 - 2 * np.eye(joint_count)  # row i is -1 for joint i, and else 1
        signs_by_label = dict(zip(self._model.joint_names, single_flip_signs, strict=True))
        if joint_count > 1:
            signs_by_label["every joint"] = -np.ones(joint_count)
        for label, signs in signs_by_label.items():
            flipped_torque = windows.torque * signs
            flipped_problem = self._create_problem(windows.states.scale_joints(signs))
            if windows.torque[..., signs < 0].any():
                message = f"the effort and the position of {label} probably have opposite signs"
                fault = FitFault(FitFaultCode.SIGN, message)
                yield Hypothesis(fault=fault, problem=replace(self._problem, torque=flipped_torque))
                yield Hypothesis(fault=fault, problem=flipped_problem)
            message = (
                f"the sign of the position of {label} is probably flipped; check the URDF's axis"
            )
            yield Hypothesis(
                fault=FitFault(FitFaultCode.SIGN, message),
                problem=replace(flipped_problem, torque=flipped_torque),
            )

    def _generate_swap_hypotheses(self) -> Iterator[Hypothesis]:
        joint_indices = range(self._model.joint_count)
        if len(joint_indices) > self._config.max_all_pairs_joint_count:
            pairs = list(itertools.pairwise(joint_indices))
        else:
            pairs = list(itertools.combinations(joint_indices, 2))
        for first_index, second_index in pairs:
            yield from self._generate_pair_hypotheses(first_index, second_index)

    def _generate_pair_hypotheses(
        self, first_index: int, second_index: int
    ) -> Iterator[Hypothesis]:
        windows = self._windows
        swapped_indices = np.arange(self._model.joint_count)
        swapped_indices[[first_index, second_index]] = [second_index, first_index]
        is_valid = windows.is_valid & windows.is_valid[:, swapped_indices]
        if is_valid.sum() < self._config.min_swapped_sample_fraction * windows.is_valid.sum():
            return
        if (is_valid.any(axis=0) != windows.is_valid.any(axis=0)).any():
            return  # a swap with an unmeasured joint would drop the other joint's whole cost
        swapped_windows = replace(
            windows,
            states=windows.states.reorder_joints(swapped_indices),
            torque=windows.torque[..., swapped_indices],
            is_valid=is_valid,
        )
        swapped_problem = create_torque_problem(self._model.tree, self._gravity, swapped_windows)
        problems_by_quantity = {
            "columns": replace(swapped_problem, is_valid=windows.is_valid[:, swapped_indices]),
            "positions": replace(swapped_problem, torque=windows.torque),
            "efforts": replace(self._problem, torque=swapped_windows.torque, is_valid=is_valid),
        }
        joint_names = self._model.joint_names
        pair_label = f"{joint_names[first_index]} and {joint_names[second_index]}"
        for quantity, problem in problems_by_quantity.items():
            message = (
                f"the {quantity} of {pair_label} are probably swapped; check the order of joints"
            )
            yield Hypothesis(fault=FitFault(FitFaultCode.SWAPPED_JOINTS, message), problem=problem)

    def _generate_angle_hypotheses(self) -> Iterator[Hypothesis]:
        states = self._windows.states
        is_revolute = self._model.limits.unit_scale == 1
        message = "the angles are probably in degrees; end each heading with (deg)"
        states_in_rad = states.scale_joints(np.where(is_revolute, np.pi / 180, 1))
        yield Hypothesis(
            fault=FitFault(FitFaultCode.ANGLE_UNIT, message),
            problem=self._create_problem(states_in_rad),
        )
        for joint_index in np.flatnonzero(is_revolute).tolist():
            name = self._model.joint_names[joint_index]
            message = f"the zero of {name} is probably half a turn from the URDF's"
            yield Hypothesis(
                fault=FitFault(FitFaultCode.ZERO_OFFSET, message),
                problem=self._create_problem(states.shift_position(joint_index, np.pi)),
            )

    def _create_problem(self, states: WindowStates) -> TorqueProblem:
        windows = replace(self._windows, states=states)
        return create_torque_problem(self._model.tree, self._gravity, windows)
