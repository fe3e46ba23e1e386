"""`bpe_ros.load_model`, which gives a user's program the predictions of a fitted model."""

import os
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from bpe_ros.core.arrays import Array, to_float_array
from bpe_ros.core.errors import BpeError
from bpe_ros.identification.fitted_model import FittedModel, load_fitted_model
from bpe_ros.identification.regression.regressor import compute_friction_direction
from bpe_ros.identification.regression.urdf_projection import restore_servoed_links
from bpe_ros.identification.replay import CommandReplay
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.rigid_body import RigidBodyDynamics
from bpe_ros.robot.scene import Scene
from bpe_ros.robot.spec import MAX_PHYSICS_STEP_S, RobotSpec

MIN_PERIOD_S = 1e-5
MAX_DURATION_S = 3600


class PredictiveModel:
    """A robot's fitted dynamics.

    Attributes:
        joints: the names of the driven joints, followed by the names of the passive joints.
        interface: the name of the command interface: effort, velocity, position or trajectory.
        dynamics: the dynamics parameters at the posterior's mode.
    """

    def __init__(self, fitted_model: FittedModel) -> None:
        model = fitted_model.robot_model
        self.joints = model.joint_names
        self.interface = fitted_model.command_interface.name
        self.dynamics = fitted_model.posterior.mode
        home = np.zeros(model.joint_count)
        self._robot = RobotSpec(  # a replay ignores the scene, the home and the control period
            model=model,
            scene=Scene(model, home),
            home=home,
            command_interface=fitted_model.command_interface,
            control_period=MAX_PHYSICS_STEP_S,
            gravity=fitted_model.gravity,
            nominal_dynamics_override=fitted_model.controller_dynamics,
        )
        effort_dynamics = _select_effort_dynamics(fitted_model)
        self._friction = effort_dynamics.friction
        smooth_dynamics = replace(effort_dynamics, friction=np.zeros(model.joint_count))
        self._rigid_body = RigidBodyDynamics(model.tree, smooth_dynamics, fitted_model.gravity)

    def compute_efforts(
        self, position: ArrayLike, velocity: ArrayLike, acceleration: ArrayLike
    ) -> Array:
        """Return the efforts that a motion needs, in N m or N, with friction and armature.

        Args:
            position, velocity, acceleration: each (steps, joints), or (joints,) for one state. The
                result has the same shape. Coulomb friction fades below about 1 mrad/s.

        Raises:
            BpeError: if an argument has the wrong shape, or is not finite.
        """
        arguments = {"position": position, "velocity": velocity, "acceleration": acceleration}
        states = [to_float_array(argument, name) for name, argument in arguments.items()]
        shape = states[0].shape
        for name, state in zip(arguments, states, strict=True):
            if state.shape != shape or state.ndim not in (1, 2) or shape[-1] != len(self.joints):
                raise BpeError(
                    "position, velocity and acceleration must have the same shape "
                    f"(steps, {len(self.joints)}), for {', '.join(self.joints)}; "
                    f"{name} has {state.shape}"
                )
            if not np.isfinite(state).all():
                raise BpeError(f"{name} must be finite")
        if states[0].size == 0:
            return np.zeros(shape)
        friction_effort = self._friction * compute_friction_direction(states[1])
        return self._rigid_body.compute_inverse_dynamics(*states) + friction_effort

    def predict(
        self, position: ArrayLike, velocity: ArrayLike, commands: ArrayLike, period: float
    ) -> Array:
        """Return the (steps, joints) positions after each command.

        Args:
            position, velocity: (joints,) the initial state.
            commands: (steps, driven) the command of each step. The first command is assumed to be
                in effect already.
            period: the time for which each command is held, in s.

        Raises:
            BpeError: if an argument has the wrong shape, or is not finite.
        """
        command_array = to_float_array(commands, "commands")
        if command_array.ndim == 1 and self._robot.driven_count == 1:
            command_array = command_array[:, None]
        initial_position = to_float_array(position, "position").ravel()
        initial_velocity = to_float_array(velocity, "velocity").ravel()
        self._validate_arguments(initial_position, initial_velocity, command_array, period)

        replay = CommandReplay(self._robot, period)
        samples = replay.simulate_commands(  # a batch of one episode
            position=initial_position[None],
            velocity=initial_velocity[None],
            dynamics=self.dynamics,
            commands=replay.encode_commands(command_array, starts_at_rest=False)[None],
        )
        return samples.position[0].T

    def _validate_arguments(
        self, position: Array, velocity: Array, commands: Array, period: float
    ) -> None:
        driven_count = self._robot.driven_count
        if not len(position) == len(velocity) == len(self.joints):
            raise BpeError(
                f"position and velocity must have a value for each of {', '.join(self.joints)}"
            )
        if commands.ndim != 2 or commands.shape[1] != driven_count or len(commands) == 0:
            raise BpeError(
                f"commands must have the shape (steps, {driven_count}), not {commands.shape}"
            )
        if not all(np.isfinite(array).all() for array in (position, velocity, commands)):
            raise BpeError("position, velocity and commands must be finite")
        if not MIN_PERIOD_S <= period <= MAX_DURATION_S / len(commands):
            raise BpeError(
                f"period must be at least {MIN_PERIOD_S:g} s, "
                f"and all {len(commands)} steps together at most {MAX_DURATION_S} s; "
                f"period is {period} s"
            )


def _select_effort_dynamics(fitted_model: FittedModel) -> DynamicsParameters:
    """Without measured efforts, the masses behind a servo only imitate its tracking errors."""
    mode = fitted_model.posterior.mode
    if not fitted_model.command_interface.has_servo or fitted_model.effort_information is not None:
        return mode
    return fitted_model.urdf_dynamics or restore_servoed_links(fitted_model.robot_model, mode)


def load_model(path: str | os.PathLike[str]) -> PredictiveModel:
    """Return the model of `bpe identify` or `bpe fit`, or the last fit of a run on a robot.

    Args:
        path: the directory of the fit or of the run, or its `model.npz` file.
    """
    if not isinstance(path, str | os.PathLike):
        raise BpeError(f"path must be a string or a path, not {type(path).__name__}")
    return PredictiveModel(load_fitted_model(path))
