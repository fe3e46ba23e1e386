"""The message in which the learner sends candidates to the runner."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from std_msgs.msg import Float64MultiArray

from bpe_ros.core.arrays import Array, hash_arrays
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Parameterization
from bpe_ros.policies.serialization import deserialize_policy, serialize_policy
from bpe_ros.ros.serialization.conditions import (
    ConditionTable,
    create_condition_table,
    parse_condition_table,
)
from bpe_ros.ros.serialization.multi_array import (
    MAX_VALUE_COUNT,
    LabeledArray,
    decode_multi_array,
    encode_multi_array,
)

CANDIDATE_LABEL_PATTERN = re.compile(
    r"candidate batch=(?P<batch_id>(?P<task_hash>\w+)/\w+)"
    r" starts=(?P<row_count>[1-9][0-9]{0,8})"
    r" attempt=(?P<attempt>[0-9]{1,9})"
    r" columns=(?P<column_names>\S+)"
)
PARAMETER_LABEL_PREFIX = "parameter policy="


@dataclass(frozen=True, eq=False)
class Batch:
    """A request to run each of J candidates under each of K conditions.

    Attributes:
        task_hash: the hash of the learner's task settings, which must match the runner's hash.
        policy: the policy that the candidates parameterize. Its inputs and code are not sent.
        candidates: the (J, M, n) ensembles, each of M members with n parameters.
        conditions: the conditions of the K episodes.
        attempt: the number of equal batches that directly preceded this batch. A runner answers a
            repeated `batch_id` from its cache, so only a new `attempt` repeats an episode.
    """

    task_hash: str
    policy: Parameterization
    candidates: Array
    conditions: EpisodeConditions
    attempt: int = 0

    @property
    def returns_shape(self) -> tuple[int, int]:
        """The shape (J, K) of the batch's returns."""
        return len(self.candidates), len(self.conditions)

    @cached_property
    def policy_json(self) -> str:
        return serialize_policy(self.policy, include_inputs=False)

    @cached_property
    def condition_table(self) -> ConditionTable:
        return create_condition_table(self.conditions)

    @cached_property
    def batch_id(self) -> str:
        """The key for requesting the returns: `task_hash`, and a hash of the other fields."""
        table = self.condition_table
        description = f"{self.policy_json} {table.column_names} {self.attempt}"
        description_bytes = np.frombuffer(description.encode(), np.uint8)
        return f"{self.task_hash}/{hash_arrays(description_bytes, self.candidates, table.rows)}"


def encode_batch(batch: Batch) -> Float64MultiArray:
    """Return a message with the rows of the conditions before `data_offset`."""
    table = batch.condition_table
    candidate_label = (
        f"candidate batch={batch.batch_id} starts={len(table.rows)} attempt={batch.attempt} "
        f"columns={','.join(table.column_names)}"
    )
    labels = (candidate_label, "member", PARAMETER_LABEL_PREFIX + batch.policy_json)
    contents = LabeledArray(labels=labels, values=batch.candidates, prefix=table.rows)
    return encode_multi_array(contents)


def decode_batch(message: Float64MultiArray) -> Batch:
    """Invert `encode_batch`, or raise `BpeError` if `message` is malformed or corrupted."""
    contents = decode_multi_array(message, axis_count=3)
    candidate_label, _, parameter_label = contents.labels
    label_fields = CANDIDATE_LABEL_PATTERN.fullmatch(candidate_label)
    if label_fields is None:
        raise BpeError(
            "the message's first axis does not have a batch label; "
            "the sender may run another version of bpe_ros"
        )
    row_count = int(label_fields["row_count"])
    column_names = tuple(label_fields["column_names"].split(","))
    if contents.prefix.size != row_count * len(column_names):
        raise BpeError(
            f"the batch's data_offset is {contents.prefix.size}, and its label names "
            f"{row_count} rows of {len(column_names)} columns"
        )
    episode_count = len(contents.values) * row_count
    if episode_count > MAX_VALUE_COUNT:
        raise BpeError(
            f"a batch may have {MAX_VALUE_COUNT:,} episodes at most, not {episode_count:,}"
        )
    table = ConditionTable(column_names=column_names, rows=contents.prefix.reshape(row_count, -1))
    batch = Batch(
        task_hash=label_fields["task_hash"],
        policy=deserialize_policy(parameter_label.removeprefix(PARAMETER_LABEL_PREFIX)),
        candidates=contents.values,
        conditions=parse_condition_table(table),
        attempt=int(label_fields["attempt"]),
    )
    if batch.batch_id != label_fields["batch_id"]:
        raise BpeError(f"the batch's contents do not match its id {label_fields['batch_id']}")
    return batch
