"""The conditions under which episodes are run."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from bpe_ros.core.arrays import Array, Indices


@dataclass(frozen=True, eq=False)
class EpisodeConditions:
    """The conditions of K episodes, which all candidates share. A real robot ignores them.

    Attributes:
        seed: (K,) the random seed of each episode.
        position, velocity: (K, joints) the initial joint state, in SI units. A task without a URDF
            has no joints.
        mass_scale: (K,) the scale factor of every mass and inertia.
        delay_periods: (K,) the additional command delay, in control periods.
        posterior_index: (K,) the index of each episode's sample of the dynamics posterior, modulo
            the sample count. With None, all episodes use the most likely dynamics.
        apply_balance_penalty: whether a swing-up's return is reduced if it does not end balanced.
    """

    seed: Indices
    position: Array
    velocity: Array
    mass_scale: Array
    delay_periods: Array
    posterior_index: Indices | None = None
    apply_balance_penalty: bool = False

    @classmethod
    def from_seeds(cls, seeds: Indices) -> Self:
        """Return conditions for a task that derives its initial state from (K,) `seeds`."""
        no_joints = np.empty((len(seeds), 0))
        return cls(seeds, no_joints, no_joints, np.ones(len(seeds)), np.zeros(len(seeds)))

    @classmethod
    def at_rest(cls, position: Array, episode_count: int = 1) -> Self:
        """Return `episode_count` nominal episodes that start at rest at (joints,) `position`."""
        positions = np.tile(position, (episode_count, 1))
        nominal = cls.from_seeds(np.zeros(episode_count, np.intp))
        return replace(nominal, position=positions, velocity=np.zeros_like(positions))

    def __len__(self) -> int:
        return len(self.seed)

    def select_episodes(self, index: slice | Indices) -> Self:
        """Return the conditions of the episodes at `index`."""
        field_values = {field.name: getattr(self, field.name) for field in fields(self)}
        selected_arrays: dict[str, Any] = {
            name: value[index]
            for name, value in field_values.items()
            if isinstance(value, np.ndarray)
        }
        return type(self)(**field_values | selected_arrays)
