"""pycma and Optuna, as samplers of coordinates in a subspace that can reject single samples."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array

OPTUNA_BATCH_SIZE = 4
OPTUNA_BOUND_SIGMAS = 3


@dataclass(frozen=True, eq=False)
class Proposal:
    """(rank,) `coordinates`, and the `handle` by which pycma or Optuna identifies them."""

    coordinates: Array
    handle: Any


class SubspaceSampler(ABC):
    """Maximizes a return. Its constructor takes the rank, the initial sigma and a seed.

    Attributes:
        batch_size: the number of proposals between two updates.
    """

    batch_size: int

    @abstractmethod
    def propose_candidate(self) -> Proposal: ...

    @abstractmethod
    def reject_proposal(self, proposal: Proposal) -> None:
        """Record that `proposal` is infeasible, which is known without an episode."""

    @abstractmethod
    def report_returns(self, proposals: list[Proposal], returns: Array) -> None:
        """Update from one batch. It may include rejected proposals."""


class PycmaSampler(SubspaceSampler):
    """CMA-ES with its default population."""

    def __init__(self, rank: int, sigma: float, seed: int) -> None:
        import cma

        options = {"seed": seed + 1, "verbose": -9}
        self._strategy = cma.CMAEvolutionStrategy(np.zeros(rank), sigma, options)
        self.batch_size = self._strategy.popsize

    def propose_candidate(self) -> Proposal:
        (point,) = self._strategy.ask(1)
        return Proposal(coordinates=point, handle=point)

    def reject_proposal(self, proposal: Proposal) -> None:
        """Do nothing, since CMA-ES only has to sample again."""

    def report_returns(self, proposals: list[Proposal], returns: Array) -> None:
        self._strategy.tell([proposal.handle for proposal in proposals], list(-returns))


class OptunaSampler(SubspaceSampler):
    """Multivariate TPE, with each coordinate within 3 sigma."""

    batch_size = OPTUNA_BATCH_SIZE

    def __init__(self, rank: int, sigma: float, seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True)
        self._study = optuna.create_study(sampler=sampler)
        bound = OPTUNA_BOUND_SIGMAS * sigma
        self._distributions = {
            str(index): optuna.distributions.FloatDistribution(-bound, bound)
            for index in range(rank)
        }
        self._rejected_numbers: set[int] = set()

    def propose_candidate(self) -> Proposal:
        trial = self._study.ask(self._distributions)
        return Proposal(coordinates=np.array(list(trial.params.values())), handle=trial)

    def reject_proposal(self, proposal: Proposal) -> None:
        self._study.tell(proposal.handle, np.inf)
        self._rejected_numbers.add(proposal.handle.number)

    def report_returns(self, proposals: list[Proposal], returns: Array) -> None:
        for proposal, episode_return in zip(proposals, returns, strict=True):
            if proposal.handle.number not in self._rejected_numbers:
                self._study.tell(proposal.handle, -episode_return)


SAMPLERS: dict[str, type[SubspaceSampler]] = {"pycma": PycmaSampler, "Optuna": OptunaSampler}
