"""An energy-shaping swing-up that switches to PD balancing. The defaults are not tuned."""

import math

ARM_INERTIA_KG_M2 = 0.00555  # about the pivot, with the wheel as a point mass
GRAVITY_TORQUE_NM = 0.377  # on the horizontal arm
MAX_TORQUE_NM = 0.1
INITIAL_PULSE_DURATION_S = 0.1
RELEASE_ANGLE_FACTOR = 1.5  # the hysteresis of the switch between the two modes


def compute_torque(
    state, energy_gain=0.5, target_energy=0.0, catch_angle=0.2, kp=0.5, kd=0.02, wheel_gain=0.0001
):
    """Return the motor's torque. It accelerates the wheel, and the arm in the other direction."""
    wheel_speed, arm_speed = state.velocity
    tilt = math.remainder(state.position[1] - math.pi, math.tau)  # 0 is upright

    if abs(tilt) < catch_angle:
        state.memory["mode"] = "balance"
    elif abs(tilt) > RELEASE_ANGLE_FACTOR * catch_angle:
        state.memory["mode"] = "swing"

    if state.memory.get("mode") == "balance":
        # The last term tilts the arm, so that the torque against gravity decelerates the wheel.
        return kp * tilt + kd * arm_speed + wheel_gain * wheel_speed

    if state.time < INITIAL_PULSE_DURATION_S:  # at rest, the energy law gives no torque
        return MAX_TORQUE_NM

    # The normalized energy is 0 at the upright equilibrium, and -2 at the lower equilibrium.
    kinetic_energy = 0.5 * ARM_INERTIA_KG_M2 * arm_speed**2 / GRAVITY_TORQUE_NM
    energy = kinetic_energy + math.cos(tilt) - 1
    return energy_gain * (energy - target_energy) * arm_speed
