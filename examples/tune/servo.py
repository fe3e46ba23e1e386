"""A node with PID control of a simulated joint. Its service `~/trial` scores a step response."""

import math
import random
from collections import deque
from contextlib import suppress

import rclpy
from rcl_interfaces.msg import IntegerRange, ParameterDescriptor
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from std_srvs.srv import Trigger

TIME_STEP_S = 0.005
STEP_COUNT = 400
SETPOINT_RAD = 0.5
EFFORT_COST_WEIGHT = 1e-3
GRAVITY_COMPENSATION_NM = 3  # the controller's estimate of GRAVITY_TORQUE_NM

# The simulated joint.
INERTIA_KG_M2 = 0.3
DAMPING_NM_S_RAD = 0.2
GRAVITY_TORQUE_NM = 3.3  # at the angle 0, which is horizontal
MAX_EFFORT_NM = 20
DELAY_STEP_COUNT = 4
VELOCITY_NOISE_SIGMA_RAD_S = 0.05


class Servo(Node):
    def __init__(self):
        super().__init__("servo")
        self.declare_parameters("", [("gains.p", 10.0), ("gains.i", 2.0), ("gains.d", 1.0)])
        self.declare_parameter("cancel_gravity", False)
        descriptor = ParameterDescriptor(integer_range=[IntegerRange(from_value=1, to_value=20)])
        self.declare_parameter("filter_samples", 10, descriptor)
        self.create_service(Trigger, "~/trial", self.handle_trial)

    def handle_trial(self, _request, response):
        """Respond with the trial's score as the message. A higher score is better."""
        response.success = True
        response.message = str(-self.compute_step_response_cost())
        return response

    def compute_step_response_cost(self):
        """Simulate a step to `SETPOINT_RAD`, and return the integral of error and effort costs."""
        kp = self.get_parameter("gains.p").value
        ki = self.get_parameter("gains.i").value
        kd = self.get_parameter("gains.d").value
        cancels_gravity = self.get_parameter("cancel_gravity").value
        window_size = self.get_parameter("filter_samples").value

        measured_velocities = deque([0.0] * window_size, maxlen=window_size)
        delayed_efforts = deque([0.0] * DELAY_STEP_COUNT)
        angle = 0.0
        velocity = 0.0
        error_integral = 0.0
        cost = 0.0
        for _ in range(STEP_COUNT):
            measured_velocities.append(velocity + random.gauss(0, VELOCITY_NOISE_SIGMA_RAD_S))
            filtered_velocity = sum(measured_velocities) / window_size
            error = SETPOINT_RAD - angle
            error_integral += TIME_STEP_S * error
            requested_effort = kp * error + ki * error_integral - kd * filtered_velocity
            if cancels_gravity:
                requested_effort += GRAVITY_COMPENSATION_NM * math.cos(angle)
            effort = min(max(requested_effort, -MAX_EFFORT_NM), MAX_EFFORT_NM)
            delayed_efforts.append(effort)

            load_torque = GRAVITY_TORQUE_NM * math.cos(angle) + DAMPING_NM_S_RAD * velocity
            velocity += TIME_STEP_S * (delayed_efforts.popleft() - load_torque) / INERTIA_KG_M2
            angle += TIME_STEP_S * velocity
            cost += TIME_STEP_S * (abs(error) + EFFORT_COST_WEIGHT * effort**2)
        return cost


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Servo())
