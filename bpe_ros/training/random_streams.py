"""Independent random streams for episode conditions, derived from a run's seed."""

from enum import IntEnum

import numpy as np

SEED_MODULUS = 2**63  # the exclusive upper bound of the setting `seed`


class RandomStream(IntEnum):
    """The purpose of a stream. The values determine seeded results, and no optimizer uses them."""

    TRAINING = 1
    EVALUATION = 2
    OBSERVATION = 3
    SUCCESS_RATE = 4


def create_rng(seed: int, stream: RandomStream, episode_count: int = 0) -> np.random.Generator:
    """Return the generator of `stream` after `episode_count` episodes of a run."""
    return np.random.default_rng([seed, episode_count, int(stream)])


def offset_seed(seed: int, offset: int) -> int:
    """Return `seed + offset`, wrapped into the range of valid seeds."""
    return (seed + offset) % SEED_MODULUS
