"""`EpisodeConditions` as a table, with one row for each episode and named columns."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError

MAX_EXACT_INTEGER = 2**53  # a double represents every integer up to this value


@dataclass(frozen=True, eq=False)
class ConditionTable:
    """The (K, columns) `rows` of K episodes.

    Attributes:
        column_names: `position[i]` and `velocity[i]` for each joint, and the other fields' names.
            `posterior_index` is absent if the episodes do not sample the posterior.
    """

    column_names: tuple[str, ...]
    rows: Array


def create_condition_table(conditions: EpisodeConditions) -> ConditionTable:
    """Return `conditions` as a table of floats."""
    columns: dict[str, Array | Indices] = {"seed": conditions.seed}
    for joint_index, column in enumerate(conditions.position.T):
        columns[f"position[{joint_index}]"] = column
    for joint_index, column in enumerate(conditions.velocity.T):
        columns[f"velocity[{joint_index}]"] = column
    columns["mass_scale"] = conditions.mass_scale
    columns["delay_periods"] = conditions.delay_periods
    if conditions.posterior_index is not None:
        columns["posterior_index"] = conditions.posterior_index
    columns["apply_balance_penalty"] = np.full(len(conditions), conditions.apply_balance_penalty)
    rows = np.column_stack(list(columns.values())).astype(float)
    return ConditionTable(column_names=tuple(columns), rows=rows)


def parse_condition_table(table: ConditionTable) -> EpisodeConditions:
    """Invert `create_condition_table`, or raise `BpeError` if a column is missing or invalid."""
    columns = dict(zip(table.column_names, table.rows.T.copy(), strict=True))
    joint_count = sum(name.startswith("position[") for name in columns)

    def get_joint_columns(field_name: str) -> Array:
        joint_columns = np.empty((len(table.rows), joint_count))
        for joint_index in range(joint_count):
            joint_columns[:, joint_index] = columns[f"{field_name}[{joint_index}]"]
        return joint_columns

    def get_integer_column(name: str) -> Indices:
        column = columns[name]
        has_fractions = (column % 1).any()
        if has_fractions or column.min() < 0 or column.max() > MAX_EXACT_INTEGER:
            raise BpeError(f"the batch's column {name} must have non-negative integers")
        return column.astype(np.intp)

    posterior_index = None
    if "posterior_index" in columns:
        posterior_index = get_integer_column("posterior_index")
    try:
        return EpisodeConditions(
            seed=get_integer_column("seed"),
            position=get_joint_columns("position"),
            velocity=get_joint_columns("velocity"),
            mass_scale=columns["mass_scale"],
            delay_periods=columns["delay_periods"],
            posterior_index=posterior_index,
            apply_balance_penalty=bool(columns["apply_balance_penalty"].any()),
        )
    except KeyError as error:
        raise BpeError(f"the batch's conditions have no column {error}") from None
