"""Hyperparameters of motion library training."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FamilyConfig:
    """The episode budgets of a `TaskFamily`. A dimension is a scalar that varies between tasks.

    Attributes:
        early_budget_fraction: the budget of an early task with the surrogate optimizer, as a
            fraction of the first task's budget.
        late_budget_fraction: the budget of a later task with the surrogate optimizer, as a fraction
            of the first task's budget.
        sampling_budget_fraction: the budget of a task with any other optimizer, as a fraction of
            the first task's budget.
        early_task_count, early_tasks_per_dimension: the number of early tasks is `early_task_count
            + early_tasks_per_dimension * dimension`.
        min_budget, min_budget_per_dimension: the minimum number of episodes of a task is
            `min_budget + min_budget_per_dimension * dimension`.
        max_batch_size: the maximum number of tasks that are learned in parallel from the same
            library.
    """

    early_budget_fraction: float = 0.35
    late_budget_fraction: float = 0.012
    sampling_budget_fraction: float = 0.1
    early_task_count: int = 3
    early_tasks_per_dimension: int = 2
    min_budget: int = 20
    min_budget_per_dimension: int = 10
    max_batch_size: int = 16


@dataclass(frozen=True)
class SmoothingConfig:
    """Hyperparameters of `smooth_library`.

    Attributes:
        context_step: the change of the normalized context that defines a basis vector of the
            search. The library's contexts are normalized to [-1, 1].
        max_degree: the maximum degree of the polynomial regression. A higher degree would overfit.
        base_budget, budget_per_dimension: the number of episodes for each task is `base_budget +
            budget_per_dimension * dimension`.
    """

    context_step: float = 0.05
    max_degree: int = 2
    base_budget: int = 12
    budget_per_dimension: int = 4

    def compute_budget(self, dimension: int) -> int:
        return self.base_budget + self.budget_per_dimension * dimension


DEFAULT_FAMILY_CONFIG = FamilyConfig()
DEFAULT_SMOOTHING_CONFIG = SmoothingConfig()
