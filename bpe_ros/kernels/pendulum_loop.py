"""The pendulum benchmark's physics, network and reward in one compiled loop, for `bpe reproduce`.

It is faster than `RobotBatch`, and its returns differ slightly because the network runs in single
precision. Episodes lie along the last axis of every array, so the compiler vectorizes over them.
tanh, sine and cosine are approximated here, since library calls would prevent that.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy import float32
from numpy.typing import NDArray

from bpe_ros.core.arrays import Array
from bpe_ros.kernels.compilation import append_source_hash
from bpe_ros.kernels.lane_arrays import CACHE_LINE_BYTES
from bpe_ros.kernels.network import NetworkWeights

Float32Array = NDArray[float32]

# Gymnasium's Pendulum-v1.
MAX_TORQUE_NM = 2.0
MAX_SPEED_RAD_S = 8.0
SPEED_COST = 0.1
TORQUE_COST = 0.001

BLOCK_SIZE = 32  # episodes that are stepped together; their weights fit the L1 cache
INPUT_COUNT = 3  # the cosine and sine of the angle, and the velocity
ROWS_PER_UNIT = 5  # the input weights, a bias and an output weight
FLOAT32_BYTES = 4
_JIT_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "nnan", "nsz"}, "error_model": "numpy"}

# A minimax fit of tanh(x) = x p(x^2) / q(x^2) for |x| <= 7, within 1e-6, from the highest power.
_TANH_RANGE = float32(7)
_TANH_P = tuple(map(float32, (3.92992638e-06, 0.00227697068, 0.123021625, 0.999995686)))
_TANH_Q = tuple(map(float32, (0.000142348862, 0.0210720948, 0.456340107, 1)))
# The Taylor series of sin(x) / x and cos(x) in x^2, within 1e-7 for |x| <= pi / 2.
_SINE_COEFFICIENTS = (-1 / 39916800, 1 / 362880, -1 / 5040, 1 / 120, -1 / 6, 1.0)
_COSINE_COEFFICIENTS = (1 / 479001600, -1 / 3628800, 1 / 40320, -1 / 720, 1 / 24, -1 / 2, 1.0)


@dataclass(frozen=True)
class PendulumModel:
    """A uniform rod: `mass` in kg, `length` in m, `gravity` in m/s^2, `control_period` in s."""

    mass: float
    length: float
    gravity: float
    control_period: float
    step_count: int


class _PendulumConstants(NamedTuple):
    gravity_acceleration: float  # the angular acceleration of the horizontal rod, in rad/s^2
    inverse_inertia: float
    control_period: float
    step_count: int


def compute_pendulum_returns(
    model: PendulumModel, weights: NetworkWeights, position: Array, velocity: Array
) -> Array:
    """Return the (J, K) returns of J networks from (K, 1) initial states, with no delay.

    Only `hidden`, `output`, `center` and `scale` are read from `weights`. The angle is 0 upright.
    """
    # A uniform rod has the inertia m l^2 / 3 about its end, and a gravity torque of m g l / 2.
    constants = _PendulumConstants(
        gravity_acceleration=1.5 * model.gravity / model.length,
        inverse_inertia=3 / (model.mass * model.length**2),
        control_period=model.control_period,
        step_count=model.step_count,
    )
    flat_weights = _flatten_weights(weights).astype(float32, order="C")
    normalization = np.array([weights.center, weights.scale])
    initial_states = np.ascontiguousarray(np.hstack([position, velocity]))
    return _compute_returns(flat_weights, normalization, initial_states, constants)


def _flatten_weights(weights: NetworkWeights) -> Array:
    """Return (J, M, n): each hidden unit's rows, the direct input weights and the output bias."""
    if not weights.hidden.size:
        return weights.output[..., 0]
    batch_shape = weights.output.shape[:2]
    units = np.concatenate([weights.hidden.swapaxes(2, 3), weights.output[:, :, :-1]], axis=-1)
    direct_weights = np.zeros((*batch_shape, INPUT_COUNT))
    parts = [units.reshape(*batch_shape, -1), direct_weights, weights.output[:, :, -1]]
    return np.concatenate(parts, axis=-1)


@njit(**_JIT_OPTIONS)
def _allocate_aligned(size: int) -> Float32Array:
    """Return an uninitialized array that is aligned to a cache line."""
    buffer = np.empty(size + CACHE_LINE_BYTES // FLOAT32_BYTES, float32)
    offset = -np.int64(buffer.ctypes.data) % CACHE_LINE_BYTES // FLOAT32_BYTES
    return buffer[offset : offset + size]


@njit(inline="always")
def _evaluate_polynomial(coefficients: tuple[Any, ...], x: Any) -> Any:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@njit(**_JIT_OPTIONS)
def _compute_tanh(x: Any) -> Any:
    x = min(max(x, -_TANH_RANGE), _TANH_RANGE)
    return x * _evaluate_polynomial(_TANH_P, x * x) / _evaluate_polynomial(_TANH_Q, x * x)


@njit(**_JIT_OPTIONS)
def _wrap_angle(angle: float) -> float:
    return angle - 2 * np.pi * np.floor(angle * (0.5 / np.pi) + 0.5)


@njit(**_JIT_OPTIONS)
def _compute_reward(angle: float, velocity: float, torque: float) -> float:
    return -(_wrap_angle(angle) ** 2 + SPEED_COST * velocity**2 + TORQUE_COST * torque**2)


@njit(**_JIT_OPTIONS)
def _compute_cos_sin(angle: float) -> tuple[float, float]:
    half_angle = _wrap_angle(angle) / 2
    cosine = _evaluate_polynomial(_COSINE_COEFFICIENTS, half_angle * half_angle)
    sine = half_angle * _evaluate_polynomial(_SINE_COEFFICIENTS, half_angle * half_angle)
    return cosine * cosine - sine * sine, 2 * sine * cosine


@njit(inline="always")
def _apply_affine(weights: Float32Array, signals: Float32Array, lane: int) -> Any:
    total = weights[INPUT_COUNT * BLOCK_SIZE + lane]
    for row in range(INPUT_COUNT):
        total += weights[row * BLOCK_SIZE + lane] * signals[row * BLOCK_SIZE + lane]
    return total


@njit(**_JIT_OPTIONS)
def _evaluate_member(weights: Float32Array, signals: Float32Array, unit_count: int) -> None:
    """Compute one member's output before its tanh, from three rows of `signals` into the fourth.

    The arrays are flat so that every stride is a constant, which makes the loops a third faster.
    """
    direct_weights = weights[unit_count * ROWS_PER_UNIT * BLOCK_SIZE :]
    for lane in range(BLOCK_SIZE):
        signals[INPUT_COUNT * BLOCK_SIZE + lane] = _apply_affine(direct_weights, signals, lane)
    for unit in range(unit_count):
        unit_weights = weights[unit * ROWS_PER_UNIT * BLOCK_SIZE :]
        for lane in range(BLOCK_SIZE):
            output_weight = unit_weights[(ROWS_PER_UNIT - 1) * BLOCK_SIZE + lane]
            activation = _compute_tanh(_apply_affine(unit_weights, signals, lane))
            signals[INPUT_COUNT * BLOCK_SIZE + lane] += output_weight * activation


@njit(**_JIT_OPTIONS)
def _run_block(
    weights: Float32Array, normalization: Array, states: Array, constants: _PendulumConstants
) -> Array:
    """Return the summed reward of each episode of a block. The (2, lanes) `states` are changed."""
    member_count = len(weights)
    unit_count = weights.shape[1] // (ROWS_PER_UNIT * BLOCK_SIZE)
    angle = states[0]
    velocity = states[1]
    returns = np.zeros(BLOCK_SIZE)
    sines = np.zeros(BLOCK_SIZE)
    torque = np.zeros(BLOCK_SIZE)
    signals = _allocate_aligned((INPUT_COUNT + 1) * BLOCK_SIZE)
    center = normalization[0]
    inverse_scale = 1 / normalization[1]
    for _ in range(constants.step_count):
        for lane in range(BLOCK_SIZE):
            cosine, sine = _compute_cos_sin(angle[lane])
            sines[lane] = sine
            signals[lane] = (cosine - center[0]) * inverse_scale[0]
            signals[BLOCK_SIZE + lane] = (sine - center[1]) * inverse_scale[1]
            signals[2 * BLOCK_SIZE + lane] = (velocity[lane] - center[2]) * inverse_scale[2]
            torque[lane] = 0
        for member in range(member_count):
            _evaluate_member(weights[member], signals, unit_count)
            for lane in range(BLOCK_SIZE):
                output = _compute_tanh(signals[INPUT_COUNT * BLOCK_SIZE + lane])
                torque[lane] += MAX_TORQUE_NM / member_count * output
        for lane in range(BLOCK_SIZE):
            returns[lane] += _compute_reward(angle[lane], velocity[lane], torque[lane])
        for lane in range(BLOCK_SIZE):
            gravity_term = constants.gravity_acceleration * sines[lane]
            acceleration = gravity_term + constants.inverse_inertia * torque[lane]
            velocity_change = acceleration * constants.control_period
            velocity[lane] = min(
                max(velocity[lane] + velocity_change, -MAX_SPEED_RAD_S), MAX_SPEED_RAD_S
            )
        for lane in range(BLOCK_SIZE):
            angle[lane] += velocity[lane] * constants.control_period
    return returns


@njit(cache=True, **_JIT_OPTIONS)
@append_source_hash
def _compute_returns(
    weights: Float32Array,
    normalization: Array,
    initial_states: Array,
    constants: _PendulumConstants,
) -> Array:
    """Run the episodes one block at a time. Unused lanes repeat the last episode."""
    candidate_count, member_count, row_count = weights.shape
    condition_count = len(initial_states)
    episode_count = candidate_count * condition_count
    returns = np.empty(episode_count)
    buffer = _allocate_aligned(member_count * row_count * BLOCK_SIZE)
    block_weights = buffer.reshape(member_count, -1)
    block_states = np.empty((2, BLOCK_SIZE))
    for first_episode in range(0, episode_count, BLOCK_SIZE):
        for lane in range(BLOCK_SIZE):
            episode = min(first_episode + lane, episode_count - 1)
            candidate, condition = divmod(episode, condition_count)
            for member in range(member_count):
                for row in range(row_count):
                    block_weights[member, row * BLOCK_SIZE + lane] = weights[candidate, member, row]
            for row in range(2):
                block_states[row, lane] = initial_states[condition, row]
        block_returns = _run_block(block_weights, normalization, block_states, constants)
        for lane in range(min(BLOCK_SIZE, episode_count - first_episode)):
            returns[first_episode + lane] = block_returns[lane]
    return returns.reshape(candidate_count, -1)
