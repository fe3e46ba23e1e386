"""Calls a user's reward or success function for each episode, and validates its results."""

import reprlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bpe_ros.core.errors import BpeError
from bpe_ros.core.user_code import CodeReference, UserModule
from bpe_ros.tasks.episode import Episode

UNNAMED_TERM = ""


class EpisodeFunction:
    """A user's `function(episode)`. Its errors are reported with the user's file and line."""

    def __init__(
        self,
        reference: CodeReference,
        module: UserModule | None = None,
        method: Callable[[Episode], Any] | None = None,
    ) -> None:
        """Refer to a function.

        Args:
            module: the module of `reference`, or None to import it at the first evaluation.
            method: the bound method to call, if `reference` names a class.
        """
        self.reference = reference
        self._module = module
        self._method = method

    def evaluate_episodes[Result](
        self, episodes: Iterable[Episode], convert_result: Callable[[Any, Episode], Result]
    ) -> list[Result]:
        """Call the function on each episode, and return the converted results.

        `convert_result` must raise `TypeError` for an invalid result.
        """
        if self._module is None:
            self._module = UserModule(self.reference.source)
        module = self._module
        function = self._method or module.get_callable(self.reference.attribute)
        name = getattr(function, "__name__", self.reference.attribute)
        results = []
        with module.isolate_imports(), module.wrap_errors(name):
            for episode in episodes:
                result = function(episode)
                try:
                    results.append(convert_result(result, episode))
                except TypeError as error:
                    raise BpeError(f"{module.format_location(function)}: {name} {error}") from None
        return results


def sum_reward_terms(reward: Any, episode: Episode) -> dict[str, float]:
    """Return the sum of each term of `reward`. A non-dictionary has the key `UNNAMED_TERM`."""
    step_count = len(episode.time)
    if isinstance(reward, dict) and reward:
        return {str(name): _sum_rewards(term, step_count) for name, term in reward.items()}
    return {UNNAMED_TERM: _sum_rewards(reward, step_count)}


def require_boolean(result: Any, episode: Episode) -> bool:
    if not isinstance(result, bool | np.bool_):
        raise TypeError(f"returned {reprlib.repr(result)}; it must return True or False")
    return bool(result)


def _sum_rewards(term: Any, step_count: int) -> float:
    try:
        rewards = np.asarray(term)
    except ValueError:  # rows of unequal length
        rewards = np.asarray(None)
    is_numeric = rewards.dtype.kind in "biuf"  # boolean, signed, unsigned or floating point
    if is_numeric and rewards.shape in ((), (step_count,)):
        return float(rewards.sum())
    description = f"shape {rewards.shape}" if is_numeric else reprlib.repr(term)
    raise TypeError(
        f"returned {description}; it must return one number, "
        f"or one for each of the {step_count} steps"
    )
