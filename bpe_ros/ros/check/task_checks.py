"""Checks a task in simulation."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.user_code import CodeReference
from bpe_ros.robot.limits import JointLimits
from bpe_ros.ros.check.collision_checks import check_collision_model
from bpe_ros.ros.check.findings import Finding, Severity, Subject
from bpe_ros.settings import Settings
from bpe_ros.simulation.backends import PYBULLET_BACKEND
from bpe_ros.simulation.evaluator import EvaluationResult
from bpe_ros.tasks.robot import RobotTask
from bpe_ros.training.evaluator_factory import create_evaluator
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.problem import Problem

MAX_CANDIDATE_COUNT = 8  # the number of the first iteration's candidates to simulate
NON_FINITE_RETURN_FAULT = Fault(FaultCode.RETURN_NOT_FINITE, "the return is not finite")


def check_task(problem: Problem, settings: Settings) -> Iterator[Finding]:
    """Describe the task, and simulate the first candidates that a run would evaluate."""
    policy = problem.policy
    policy_name = CodeReference.parse(settings.policy or policy.kind).short_name
    message = f"the task loads: policy {policy_name}, with {policy.parameter_count} parameters"
    yield Finding(Severity.OK, Subject.POLICY, message)
    if isinstance(problem.task, RobotTask):
        yield from _describe_robot(problem.task, settings)
    yield from _describe_returns(_evaluate_first_candidates(problem, settings))


def _describe_robot(task: RobotTask, settings: Settings) -> Iterator[Finding]:
    robot = task.robot
    joint_names = ", ".join(robot.driven_limits.names)
    duration_s = task.step_count * robot.control_period
    message = (
        f"the task drives {joint_names} for {duration_s:g} s at {1 / robot.control_period:g} Hz"
    )
    yield Finding(Severity.OK, Subject.DRIVEN_JOINTS, message)
    if isinstance(settings.max_acceleration, Path):
        yield from _describe_limits_file(settings.max_acceleration, robot.driven_limits)
    yield from check_collision_model(robot.scene)


def _describe_limits_file(path: Path, limits: JointLimits) -> Iterator[Finding]:
    bounds = {"speed": limits.speed, "acceleration": limits.acceleration, "jerk": limits.jerk}
    for quantity, joint_bounds in bounds.items():
        if np.isfinite(joint_bounds).any():
            formatted_bounds = ", ".join(f"{bound:.3g}" for bound in joint_bounds)
            message = f"with {path.name}, the {quantity} limits are {formatted_bounds}"
            yield Finding(Severity.OK, Subject.LIMITS_FILE, message)


def _evaluate_first_candidates(problem: Problem, settings: Settings) -> EvaluationResult:
    simulation_settings = settings.replace(workers=1, cluster=None)
    if settings.is_on_robot:
        simulation_settings = simulation_settings.replace(backend=PYBULLET_BACKEND)
    setup = OptimizerFactory(settings).create_setup(problem, problem.task.default_budget)
    parameter_vectors = setup.optimizer.ask()[:MAX_CANDIDATE_COUNT]
    candidates = parameter_vectors[:, np.newaxis]  # each is an ensemble of one member
    conditions = problem.task.sample_conditions(np.random.default_rng(0), 1)
    with create_evaluator(setup.problem, simulation_settings) as evaluator:
        return evaluator.evaluate_candidates(setup.problem.policy, candidates, conditions)


def _describe_returns(result: EvaluationResult) -> Iterator[Finding]:
    finite_returns = result.returns[np.isfinite(result.returns)]
    failure_count = result.returns.size - finite_returns.size
    if failure_count > 0:
        fault = result.first_fault or NON_FINITE_RETURN_FAULT
        severity = Severity.NOTE if finite_returns.size > 0 else Severity.ERROR
        message = (
            f"{failure_count} of the first {result.returns.size} candidates fail in simulation: "
            f"{fault}"
        )
        yield Finding(severity, Subject.FAILED_CANDIDATES, message, fault_code=fault.code)
    if finite_returns.size == 0:
        return
    min_return = finite_returns.min()
    max_return = finite_returns.max()
    if finite_returns.size > 1 and min_return == max_return:
        message = f"all first candidates have the return {min_return:.4g}, so none can be preferred"
        yield Finding(Severity.NOTE, Subject.CANDIDATE_RETURNS, message)
    else:
        message = (
            f"the first candidates have returns of {min_return:.4g} to {max_return:.4g} "
            "in simulation"
        )
        yield Finding(Severity.OK, Subject.CANDIDATE_RETURNS, message)
