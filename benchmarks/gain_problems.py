"""Control loops to tune, each with delay and saturation. Each cost is for one simulated maneuver.

Each simulation stores a command at a later index of `commands`, which is its transport delay.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import njit

from bpe_ros.core.arrays import Array

TIME_STEP_S = 0.005
GRAVITY_M_S2 = 9.81


@dataclass(frozen=True)
class GainRange:
    """A parameter's typical initial value and bounds. `initial` determines the parameter's type."""

    initial: float
    lower: float
    upper: float


@dataclass(frozen=True)
class GainProblem:
    """A control loop to tune. `compute_cost` takes an array with a gain for each of `ranges`."""

    compute_cost: Callable[[Array], float]
    ranges: tuple[GainRange, ...]


@njit(cache=True)
def _clip_value(value, limit):
    return min(max(value, -limit), limit)


@njit(cache=True)
def _compute_pid_chain_cost(gains, inertias, loads, coupling_stiffness, delay_step_count):
    """PID control of joints that are coupled by springs, for a step and then a disturbance."""
    joint_count = len(inertias)
    step_count = 600
    position = np.zeros(joint_count)
    velocity = np.zeros(joint_count)
    integral = np.zeros(joint_count)
    commands = np.zeros((step_count + delay_step_count, joint_count))
    cost = 0.0
    for step in range(step_count):
        for joint in range(joint_count):
            kp, ki, kd = gains[3 * joint : 3 * joint + 3]
            setpoint = 0.5 if joint % 2 else -0.4
            error = setpoint - position[joint]
            integral[joint] = _clip_value(integral[joint] + TIME_STEP_S * error, 1)
            request = kp * error + ki * integral[joint] - kd * velocity[joint]
            commands[step + delay_step_count, joint] = _clip_value(request, 40)
            tracking_cost = abs(error) * (1 + step * TIME_STEP_S)
            cost += TIME_STEP_S * (tracking_cost + 2e-4 * commands[step, joint] ** 2)
        disturbance = 1.0 if step > 300 else 0.0
        for joint in range(joint_count):
            deflection = 0.0
            if joint > 0:
                deflection += position[joint - 1] - position[joint]
            if joint + 1 < joint_count:
                deflection += position[joint + 1] - position[joint]
            load = loads[joint] * (math.cos(position[joint]) + disturbance)
            effort = commands[step, joint] - load - 0.3 * velocity[joint]
            net_effort = effort + coupling_stiffness * deflection
            velocity[joint] += TIME_STEP_S * net_effort / inertias[joint]
        position += TIME_STEP_S * velocity
    return cost


@njit(cache=True)
def compute_cart_pole_cost(gains):
    """State feedback that moves the cart of a balanced pole by 0.5 m."""
    position_gain, velocity_gain, angle_gain, angular_velocity_gain = gains
    step_count = 1000
    delay_step_count = 5
    pole_length = 0.6
    position = -0.5
    velocity = 0.0
    angle = 0.05
    angular_velocity = 0.0
    commands = np.zeros(step_count + delay_step_count)
    cost = 0.0
    for step in range(step_count):
        request = (
            position_gain * position
            + velocity_gain * velocity
            + angle_gain * angle
            + angular_velocity_gain * angular_velocity
        )
        commands[step + delay_step_count] = _clip_value(request, 15)
        acceleration = commands[step] - 0.2 * velocity
        tangential_acceleration = GRAVITY_M_S2 * math.sin(angle) - acceleration * math.cos(angle)
        velocity += TIME_STEP_S * acceleration
        angular_velocity += TIME_STEP_S * tangential_acceleration / pole_length
        position += TIME_STEP_S * velocity
        angle += TIME_STEP_S * angular_velocity
        tracking_cost = min(abs(position), 2) + 2 * min(abs(angle), 1)
        cost += TIME_STEP_S * (tracking_cost + 0.002 * commands[step] ** 2)
    return cost


@njit(cache=True)
def compute_cascade_cost(gains):
    """Cascaded position and velocity control of a flexible drive, with a filter and feedforward."""
    position_gain, velocity_gain, integral_gain, filter_bandwidth, feedforward_gain = gains
    step_count = 4000
    delay_step_count = 3
    time_step = TIME_STEP_S / 5
    motor_inertia = 0.02
    load_inertia = 0.05
    shaft_stiffness = 150
    shaft_damping = 0.1
    motor_position = 0.0
    motor_velocity = 0.0
    load_position = 0.0
    load_velocity = 0.0
    filtered_velocity = 0.0
    integral = 0.0
    commands = np.zeros(step_count + delay_step_count)
    cost = 0.0
    for step in range(step_count):
        time = step * TIME_STEP_S / 5
        desired_position = math.sin(3 * time)
        if time > 2:
            desired_position += 0.3
        desired_velocity = 3 * math.cos(3 * time)
        measured_velocity = motor_velocity + 0.05 * _compute_pseudorandom_noise(step)
        filter_gain = min(time_step * filter_bandwidth, 1)
        filtered_velocity += filter_gain * (measured_velocity - filtered_velocity)
        velocity_error = (
            position_gain * (desired_position - load_position)
            + feedforward_gain * desired_velocity
            - filtered_velocity
        )
        integral = _clip_value(integral + time_step * velocity_error, 1)
        command = _clip_value(velocity_gain * velocity_error + integral_gain * integral, 8)
        commands[step + delay_step_count] = command
        command_change = command - commands[step + delay_step_count - 1]

        spring_torque = shaft_stiffness * (motor_position - load_position)
        shaft_torque = spring_torque + shaft_damping * (motor_velocity - load_velocity)
        friction_torque = 0.2 * math.tanh(20 * motor_velocity)
        motor_velocity += (
            time_step * (commands[step] - shaft_torque - friction_torque) / motor_inertia
        )
        load_velocity += time_step * shaft_torque / load_inertia
        motor_position += time_step * motor_velocity
        load_position += time_step * load_velocity
        cost += time_step * (abs(desired_position - load_position) + 0.3 * command_change**2)
    return cost


@njit(cache=True)
def compute_path_following_cost(gains):
    """A car that follows y = 1.2 sin(0.8 x), with a moving average of its steering commands."""
    look_ahead, steering_gain, max_speed, curvature_slowdown, window_size, feedforward_gain = gains
    step_count = 2000
    buffer_offset = 20
    delay_step_count = 8
    time_step = 2 * TIME_STEP_S
    final_x = 12
    wheelbase = 0.4
    x = 0.0
    y = 0.0
    heading = 0.0
    steering_angle = 0.0
    speed = 0.0
    commands = np.zeros(step_count + buffer_offset)
    cost = 0.0
    for step in range(step_count):
        slope = 0.96 * math.cos(0.8 * x)  # the derivative of the path
        curvature = -1.2 * 0.64 * math.sin(0.8 * x) / (1 + slope**2) ** 1.5
        target_y = 1.2 * math.sin(0.8 * (x + look_ahead))
        heading_error = math.atan2(target_y - y, look_ahead) - heading
        commands[step + buffer_offset] = (
            steering_gain * heading_error
            + feedforward_gain * wheelbase * curvature
            + 0.1 * _compute_pseudorandom_noise(step)
        )
        window_end = step + buffer_offset - delay_step_count + 1
        command = commands[window_end - int(window_size) : window_end].mean()

        steering_error = _clip_value(command, 0.7) - steering_angle
        steering_angle += time_step * _clip_value(8 * steering_error, 2)
        desired_speed = max_speed / (1 + curvature_slowdown * abs(curvature))
        speed += time_step * 2 * (desired_speed - speed)
        understeer_factor = 1 + 0.08 * speed**2
        heading += time_step * speed * math.tan(steering_angle) / wheelbase / understeer_factor
        x += time_step * speed * math.cos(heading)
        y += time_step * speed * math.sin(heading)
        lateral_error = min(abs(y - 1.2 * math.sin(0.8 * x)), 2)
        cost += time_step * (0.15 + lateral_error + 0.5 * (command - steering_angle) ** 2)
        if x > final_x:
            break
    return cost + 0.5 * max(final_x - x, 0)


@njit(cache=True)
def compute_quadrotor_cost(gains):
    """Altitude, lateral and attitude loops of a planar quadrotor that flies to (1, 1) in wind."""
    kp_z, ki_z, kd_z, kp_x, ki_x, kd_x, kp_pitch, kd_pitch = gains
    step_count = 1200
    delay_step_count = 4
    motor_bandwidth = 30  # rad/s
    mass = 1.2  # with the payload, relative to the mass that the controller assumes
    wind_acceleration = 0.8  # m/s²
    x = 0.0
    z = 0.0
    pitch = 0.0
    x_velocity = 0.0
    z_velocity = 0.0
    pitch_velocity = 0.0
    x_integral = 0.0
    z_integral = 0.0
    thrust = 0.0
    torque = 0.0
    thrust_commands = np.zeros(step_count + delay_step_count)
    torque_commands = np.zeros(step_count + delay_step_count)
    cost = 0.0
    for step in range(step_count):
        z_integral += TIME_STEP_S * (1 - z)
        x_integral += TIME_STEP_S * (1 - x)
        desired_pitch = _clip_value(kp_x * (1 - x) + ki_x * x_integral - kd_x * x_velocity, 0.6)
        thrust_request = GRAVITY_M_S2 + kp_z * (1 - z) + ki_z * z_integral - kd_z * z_velocity
        torque_request = kp_pitch * (desired_pitch - pitch) - kd_pitch * pitch_velocity
        thrust_commands[step + delay_step_count] = min(max(thrust_request, 0), 25)
        torque_commands[step + delay_step_count] = _clip_value(torque_request, 150)

        thrust += TIME_STEP_S * motor_bandwidth * (thrust_commands[step] - thrust)
        torque += TIME_STEP_S * motor_bandwidth * (torque_commands[step] - torque)
        x_acceleration = thrust * math.sin(pitch) / mass - wind_acceleration - 0.1 * x_velocity
        x_velocity += TIME_STEP_S * x_acceleration
        z_velocity += TIME_STEP_S * (thrust * math.cos(pitch) / mass - GRAVITY_M_S2)
        pitch_velocity += TIME_STEP_S * torque
        x += TIME_STEP_S * x_velocity
        z += TIME_STEP_S * z_velocity
        pitch += TIME_STEP_S * pitch_velocity
        tracking_cost = min(abs(1 - x), 3) + min(abs(1 - z), 3)
        cost += TIME_STEP_S * (tracking_cost + 0.02 * min(abs(pitch_velocity), 20))
    return cost


@njit(cache=True)
def _compute_pseudorandom_noise(step):
    return math.sin(float(step * step))


def create_pid_chain_problem(
    inertias: list[float], loads: list[float], coupling_stiffness: float, delay_step_count: int
) -> GainProblem:
    """Return the problem of tuning kp, ki and kd of each joint."""

    def compute_cost(gains: Array) -> float:
        return _compute_pid_chain_cost(
            gains, np.array(inertias), np.array(loads), coupling_stiffness, delay_step_count
        )

    pid_ranges = (GainRange(10.0, 1, 1000), GainRange(5.0, 0.1, 1000), GainRange(1.5, 0.05, 50))
    return GainProblem(compute_cost=compute_cost, ranges=pid_ranges * len(inertias))


# The optimizer's constants were selected on these problems.
DEVELOPMENT_PROBLEMS = {
    "one PID": create_pid_chain_problem(
        inertias=[0.5], loads=[3.0], coupling_stiffness=0.0, delay_step_count=6
    ),
    "cart-pole": GainProblem(
        compute_cost=compute_cart_pole_cost,
        ranges=(
            GainRange(0.5, 0.05, 50),
            GainRange(1.0, 0.1, 50),
            GainRange(25.0, 10, 300),
            GainRange(5.0, 0.5, 50),
        ),
    ),
    "three PIDs": create_pid_chain_problem(
        inertias=[1.0, 0.4, 0.1], loads=[5.0, 2.0, 0.5], coupling_stiffness=2.0, delay_step_count=4
    ),
}
HELD_OUT_PROBLEMS = {
    "cascade": GainProblem(
        compute_cost=compute_cascade_cost,
        ranges=(
            GainRange(3.0, 0.3, 100),
            GainRange(0.3, 0.03, 10),
            GainRange(1.0, 0.05, 100),
            GainRange(100.0, 10, 1000),
            GainRange(0.3, 0, 1.5),
        ),
    ),
    "path follower": GainProblem(
        compute_cost=compute_path_following_cost,
        ranges=(
            GainRange(1.2, 0.1, 5),
            GainRange(0.8, 0.1, 10),
            GainRange(1.0, 0.3, 4),
            GainRange(1.0, 0, 5),
            GainRange(6, 1, 12),
            GainRange(False, False, True),
        ),
    ),
    "quadrotor": GainProblem(
        compute_cost=compute_quadrotor_cost,
        ranges=(
            GainRange(4.0, 0.5, 100),
            GainRange(1.0, 0.05, 50),
            GainRange(3.0, 0.3, 30),
            GainRange(0.15, 0.02, 3),
            GainRange(0.02, 0.002, 1),
            GainRange(0.2, 0.02, 2),
            GainRange(30.0, 5, 500),
            GainRange(8.0, 1, 50),
        ),
    ),
    "five PIDs": create_pid_chain_problem(
        inertias=[2.0, 1.2, 0.6, 0.2, 0.08],
        loads=[8.0, 6.0, 2.0, 1.0, 0.2],
        coupling_stiffness=4.0,
        delay_step_count=3,
    ),
}
GAIN_PROBLEMS = DEVELOPMENT_PROBLEMS | HELD_OUT_PROBLEMS
