"""Tests whether a common logging error explains the torques better than the URDF's robot does.

Each hypothesis is fitted under the same prior as the uncorrected recording. The cost of a fit
includes both the residual and the distance from the URDF, so an exact fit can still be implausible.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.checks.faults import (
    EFFORT_UNIT_ADVICE,
    SETTINGS_ADVICE,
    FitFault,
    FitFaultCode,
)
from bpe_ros.identification.checks.hypotheses import (
    CANDIDATE_GRAVITIES_M_S2,
    DEFAULT_HYPOTHESIS_CONFIG,
    HypothesisConfig,
    HypothesisGenerator,
)
from bpe_ros.identification.checks.zero_offset import (
    DEFAULT_ZERO_OFFSET_CONFIG,
    ZeroOffset,
    ZeroOffsetConfig,
    create_zero_offset_fault,
    estimate_zero_offset,
)
from bpe_ros.identification.regression.fit import (
    TorqueFit,
    TorqueFitConfig,
    TorqueProblem,
    create_torque_problem,
    fit_torques,
)
from bpe_ros.identification.regression.payload_prior import PayloadPrior
from bpe_ros.identification.regression.regressor import compute_parameter_vector
from bpe_ros.identification.regression.torques import (
    has_commands,
    has_measured_efforts,
    sample_measured_torques,
)
from bpe_ros.identification.regression.windows import TorqueWindows, WindowConfig
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.prior import DynamicsPrior

CHECK_FIT_CONFIG = TorqueFitConfig(min_residual=0.02, max_sample_count=20)
SHIFTED_WINDOW_CONFIG = WindowConfig(shift_steps=20)


@dataclass(frozen=True)
class TorqueCheckConfig:
    """The thresholds of `TorqueChecker`. Costs are negative natural logarithms of a posterior.

    Attributes:
        shifted_windows: the sampling of a second set of windows, which are delayed until their
            noise is nearly independent of the noise in the default windows.
        min_window_count: the minimum number of valid windows for a joint's torque to be checked.
        min_cost_advantage: the minimum cost decrease for a hypothesis to be accepted.
        min_relative_advantage: the minimum cost decrease as a fraction of the recording's cost per
            joint, which model errors inflate.
        min_gain_advantage: the minimum cost decrease for a wrong effort unit, which leaves the
            residual unchanged.
        tie_margin: the minimum cost decrease relative to an earlier, simpler hypothesis.
        typical_joint_cost: the cost per joint of a correct recording. No hypothesis is expected to
            have a lower cost.
        free_log_gain_sigma: the standard deviation of the logarithm of a gain, for efforts in an
            unknown unit.
        max_gain_ratio: the gain, or inverse gain, above which a wrong unit is indicated.
        min_signal_to_noise: the minimum ratio of a joint's inertial and gravity torque to its
            residual, for the joint's gain to be checked.
        max_residual: the maximum median relative residual of a fit that explains the torques.
        max_systematic_residual: the maximum relative residual of any one joint, unless the residual
            is noise.
        max_noise_correlation: the maximum correlation between the residuals of the default and the
            shifted windows, for a residual to count as noise.
        max_noise_residual: the maximum relative residual that is attributed to noise without a
            test of the hypotheses. The error of a fast motion is as uncorrelated as noise.
        max_urdf_residual: the relative residual below which the unfitted URDF explains the torques.
    """

    torque_fit: TorqueFitConfig = CHECK_FIT_CONFIG
    hypotheses: HypothesisConfig = DEFAULT_HYPOTHESIS_CONFIG
    zero_offset: ZeroOffsetConfig = DEFAULT_ZERO_OFFSET_CONFIG
    shifted_windows: WindowConfig = SHIFTED_WINDOW_CONFIG
    min_window_count: int = 8
    min_cost_advantage: float = 6.0
    min_relative_advantage: float = 0.5
    min_gain_advantage: float = 3.0
    tie_margin: float = 1.0
    typical_joint_cost: float = 2.0
    free_log_gain_sigma: float = 2.0
    max_gain_ratio: float = 2.5
    min_signal_to_noise: float = 2.0
    max_residual: float = 0.5
    max_systematic_residual: float = 0.25
    max_noise_correlation: float = 0.6
    max_noise_residual: float = 0.08
    max_urdf_residual: float = 0.3


DEFAULT_TORQUE_CHECK_CONFIG = TorqueCheckConfig()


class TorqueChecker:
    """Compares recorded torques with the torques of dynamics under `prior`, with a payload."""

    def __init__(
        self,
        robot: CommandedRobot,
        prior: DynamicsPrior,
        config: TorqueCheckConfig = DEFAULT_TORQUE_CHECK_CONFIG,
    ) -> None:
        self._robot = robot
        self._prior = prior
        self._config = config

    def check_torques(
        self,
        windows: TorqueWindows,
        shifted_windows: TorqueWindows,
        gravity: float,
        unclipped_torque: Array,
    ) -> FitFault | None:
        """Return the likely error in the torques of `windows`, or None if they are plausible.

        Args:
            shifted_windows: the same torques, sampled with `TorqueCheckConfig.shifted_windows`.
            gravity: the gravitational acceleration that the torques include, in m/s².
            unclipped_torque: `windows.torque` as recorded, before saturation at the effort limits.
        """
        config = self._config
        model = self._robot.model
        is_observed = windows.is_valid.sum(axis=0) >= config.min_window_count
        if not is_observed.any():
            return None
        problem = create_torque_problem(model.tree, gravity, windows)
        baseline_fit = self._fit_with_payload(problem, self._prior)
        joint_cost = baseline_fit.cost / max(2, model.joint_count)
        min_advantage = max(config.min_cost_advantage, config.min_relative_advantage * joint_cost)
        cost_threshold = baseline_fit.cost - min_advantage

        best_fault = None
        unclipped_problem = replace(problem, torque=unclipped_torque)
        free_gain_fit = self._fit_free_gains(unclipped_problem)
        if free_gain_fit.cost < baseline_fit.cost - config.min_gain_advantage:
            best_fault = self._check_gains(unclipped_problem, free_gain_fit.dynamics)
        if best_fault is not None:
            cost_threshold = min(cost_threshold, free_gain_fit.cost)

        shifted_problem = create_torque_problem(model.tree, gravity, shifted_windows)
        is_systematic = self._find_systematic_residuals(baseline_fit, problem, shifted_problem)
        is_noise = ~is_systematic & (baseline_fit.residual < config.max_noise_residual)
        min_expected_cost = config.typical_joint_cost * model.joint_count
        min_expected_cost += baseline_fit.joint_costs[is_noise].sum()
        generator = HypothesisGenerator(model, gravity, windows, problem, config.hypotheses)
        for hypothesis in generator.generate_hypotheses():
            if cost_threshold <= min_expected_cost:
                break
            cost = self._fit_with_payload(hypothesis.problem, self._prior).cost
            if cost < cost_threshold:
                cost_threshold = cost - config.tie_margin
                best_fault = hypothesis.fault
        if cost_threshold > min_expected_cost:
            zero_offset = self._estimate_zero_offset(windows, gravity, baseline_fit.cost)
            if zero_offset is not None and zero_offset.cost < cost_threshold:
                return create_zero_offset_fault(model, zero_offset)
        if best_fault is not None:
            return best_fault
        fault = self._check_residual(float(np.median(baseline_fit.residual[is_observed])))
        if fault is not None:
            return fault
        return self._check_joint_residuals(baseline_fit, is_systematic)

    def is_explained_by_urdf(self, windows: TorqueWindows) -> bool:
        """Return whether the unfitted URDF predicts the torques, or True if no window is valid."""
        if not windows.is_valid.any():
            return True
        tree = self._robot.model.tree
        regressor = create_torque_problem(tree, self._robot.gravity, windows).regressor
        predicted_torque = regressor @ compute_parameter_vector(tree.urdf_dynamics)
        residuals = (predicted_torque - windows.torque) * windows.is_valid
        residual_norms = np.linalg.norm(residuals.reshape(len(windows.delays), -1), axis=1)
        torque_norm = np.linalg.norm(windows.torque[0])
        return bool(residual_norms.min() < self._config.max_urdf_residual * torque_norm)

    def select_sensor_gravity(self, trajectories: Sequence[Trajectory]) -> float:
        """Return the gravity that the measured efforts include, in m/s².

        Drives that compensate gravity omit the gravity torque from the commands, but torque sensors
        may still measure that torque.
        """
        robot = self._robot
        has_both_signals = has_commands(robot, trajectories) and has_measured_efforts(trajectories)
        if robot.gravity != 0 or not has_both_signals:
            return robot.gravity
        windows = sample_measured_torques(robot, trajectories)
        if not windows.is_valid.any():
            return robot.gravity

        def compute_cost(gravity: float) -> float:
            problem = create_torque_problem(robot.model.tree, gravity, windows)
            return self._fit_with_payload(problem, self._prior).cost

        return min(CANDIDATE_GRAVITIES_M_S2, key=compute_cost)

    def _fit_with_payload(self, problem: TorqueProblem, prior: DynamicsPrior) -> TorqueFit:
        return fit_torques(problem, PayloadPrior(prior, self._robot), self._config.torque_fit)

    def _fit_free_gains(self, problem: TorqueProblem) -> TorqueFit:
        sigma_scale = self._config.free_log_gain_sigma / self._prior.config.log_gain_sigma
        return self._fit_with_payload(problem, self._prior.scale_sigmas(gain=sigma_scale))

    def _estimate_zero_offset(
        self, windows: TorqueWindows, gravity: float, baseline_cost: float
    ) -> ZeroOffset | None:
        model = self._robot.model

        def compute_cost(joint_index: int, offset: float) -> float:
            states = windows.states.shift_position(joint_index, offset)
            problem = create_torque_problem(model.tree, gravity, replace(windows, states=states))
            return self._fit_with_payload(problem, self._prior).cost

        return estimate_zero_offset(model, compute_cost, baseline_cost, self._config.zero_offset)

    def _check_gains(self, problem: TorqueProblem, dynamics: DynamicsParameters) -> FitFault | None:
        """Return a fault if a fitted gain indicates a wrong unit of effort.

        The unit is identifiable from inertial and gravity torques, but not from friction.
        """
        regressor = problem.regressor * problem.is_valid[..., None]
        zeros = np.zeros_like(dynamics.damping)
        frictionless_dynamics = replace(dynamics, damping=zeros, friction=zeros)
        signal_norm = np.linalg.norm(
            regressor @ compute_parameter_vector(frictionless_dynamics), axis=0
        )
        residuals = regressor @ compute_parameter_vector(dynamics) - dynamics.gain * problem.torque
        noise_norm = np.linalg.norm(residuals, axis=1).min(axis=0)
        is_implausible = abs(np.log(dynamics.gain)) > np.log(self._config.max_gain_ratio)
        is_implausible &= signal_norm > self._config.min_signal_to_noise * noise_norm
        if not is_implausible.any():
            return None
        ratio_labels = [
            f"{1 / dynamics.gain[joint_index]:.2g} for {self._robot.joint_names[joint_index]}"
            for joint_index in np.flatnonzero(is_implausible)
        ]
        return FitFault(
            FitFaultCode.EFFORT_UNIT,
            "the ratio of the recorded effort to what the URDF needs is "
            f"{', '.join(ratio_labels)}. {EFFORT_UNIT_ADVICE}",
        )

    def _check_residual(self, residual: float) -> FitFault | None:
        if residual > self._config.max_residual:
            return FitFault(
                FitFaultCode.UNEXPLAINED,
                "no dynamics near the URDF's explain the motion by these efforts "
                f"(the residual is {residual:.0%}); {SETTINGS_ADVICE}",
            )
        return None

    def _find_systematic_residuals(
        self, fit: TorqueFit, problem: TorqueProblem, shifted_problem: TorqueProblem
    ) -> Mask:
        """Return the (joints,) mask of the residuals that are known not to be noise.

        A model error is correlated between a window and its shifted counterpart, and noise is not.
        """
        config = self._config
        is_valid = problem.is_valid & shifted_problem.is_valid
        residuals = _compute_torque_residuals(problem, fit) * is_valid
        shifted_residuals = _compute_torque_residuals(shifted_problem, fit) * is_valid
        norms = np.linalg.norm(residuals, axis=0) * np.linalg.norm(shifted_residuals, axis=0)
        correlations = (residuals * shifted_residuals).sum(axis=0) / norms.clip(1e-30)
        is_observed = is_valid.sum(axis=0) >= config.min_window_count
        return is_observed & (correlations > config.max_noise_correlation)

    def _check_joint_residuals(self, fit: TorqueFit, is_systematic: Mask) -> FitFault | None:
        """Return a fault if the residual of a joint is large and systematic."""
        is_faulty = is_systematic & (fit.residual > self._config.max_systematic_residual)
        if not is_faulty.any():
            return None
        residual_labels = [
            f"{fit.residual[index]:.0%} of the effort of {self._robot.joint_names[index]}"
            for index in np.flatnonzero(is_faulty)
        ]
        return FitFault(
            FitFaultCode.SYSTEMATIC_RESIDUAL,
            f"the best fit leaves a systematic residual of {', '.join(residual_labels)}; "
            "check the joints' zeros, their <origin> and <axis> in the URDF, and for a sensor "
            "bias, a spring, a cable or a contact. "
            "An effort_scale of 0 for a joint ignores its measured effort",
        )


def _compute_torque_residuals(problem: TorqueProblem, fit: TorqueFit) -> Array:
    """Return the (windows, joints) residuals in N m or N."""
    predicted_effort = problem.regressor @ compute_parameter_vector(fit.dynamics)
    return predicted_effort - fit.dynamics.gain * problem.torque[fit.delay_index]
