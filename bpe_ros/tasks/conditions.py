"""Variants of `EpisodeConditions` for training, and their form in messages and hashes."""

from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.tasks.base import Task
from bpe_ros.tasks.robot import RobotTask

# The columns of the encoded form. Positions and velocities follow them.
SEED_COLUMN = 0
MASS_SCALE_COLUMN = 1
DELAY_COLUMN = 2
STATE_COLUMN = 3
PENALTY_SEED_OFFSET = 0.5  # encodes `apply_balance_penalty`


@dataclass(frozen=True)
class TrainingConditionsConfig:
    """Constants of `create_training_conditions`.

    Attributes:
        mass_margin_fraction: the relative mass variation that is added to the posterior's samples.
    """

    mass_margin_fraction: float = 0.1


DEFAULT_TRAINING_CONFIG = TrainingConditionsConfig()


def enable_balance_penalty(task: Task, conditions: EpisodeConditions) -> EpisodeConditions:
    """Return `conditions` in which a swing-up is penalized unless it ends in balance."""
    is_swing_up = isinstance(task, RobotTask) and task.is_swing_up
    return replace(conditions, apply_balance_penalty=is_swing_up)


def create_training_conditions(
    task: Task,
    conditions: EpisodeConditions,
    samples_posterior: bool,
    config: TrainingConditionsConfig = DEFAULT_TRAINING_CONFIG,
) -> EpisodeConditions:
    """Return stricter `conditions` for training, so that the learned controller is robust.

    Args:
        samples_posterior: whether each episode samples its dynamics. Masses then vary more.
    """
    conditions = enable_balance_penalty(task, conditions)
    if not samples_posterior:
        return conditions
    noise = np.cos(conditions.seed.astype(float))  # pseudo-random, and fixed for each episode
    mass_scale = conditions.mass_scale * (1 + config.mass_margin_fraction * noise)
    return replace(conditions, mass_scale=mass_scale)


def enumerate_posterior_samples(conditions: EpisodeConditions) -> EpisodeConditions:
    """Return `conditions` whose episodes use consecutive samples of a posterior, from index 1."""
    indices = np.arange(1, len(conditions) + 1)
    return replace(conditions, seed=indices, posterior_index=indices)


def encode_conditions(conditions: EpisodeConditions) -> Array:
    """Return the (K, columns) matrix that is sent in batch messages and hashed for episode keys.

    Without joints, the only column is the seed.
    """
    seeds = conditions.seed.astype(float)
    if conditions.apply_balance_penalty:
        seeds += PENALTY_SEED_OFFSET
    if not conditions.position.size:
        return seeds[:, None]
    return np.column_stack(
        [
            seeds,
            conditions.mass_scale,
            conditions.delay_periods,
            conditions.position,
            conditions.velocity,
        ]
    )


def decode_conditions(matrix: Array) -> EpisodeConditions:
    """Invert `encode_conditions`, or raise `BpeError` for an impossible number of columns."""
    encoded_seeds = matrix[:, SEED_COLUMN]
    seeds = encoded_seeds.astype(np.intp)
    column_count = matrix.shape[1]
    if column_count == 1:
        return EpisodeConditions.from_seeds(seeds)
    joint_count, remainder = divmod(column_count - STATE_COLUMN, 2)
    if joint_count < 1 or remainder:
        raise BpeError(f"episode conditions have 1 or 3 + 2 x joints values, not {column_count}")
    return EpisodeConditions(
        seed=seeds,
        position=matrix[:, STATE_COLUMN : STATE_COLUMN + joint_count],
        velocity=matrix[:, STATE_COLUMN + joint_count :],
        mass_scale=matrix[:, MASS_SCALE_COLUMN],
        delay_periods=matrix[:, DELAY_COLUMN],
        posterior_index=seeds if seeds.any() else None,
        apply_balance_penalty=bool((encoded_seeds != seeds).any()),
    )
