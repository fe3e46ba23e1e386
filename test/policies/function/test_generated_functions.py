"""Traces of randomly generated functions agree with Python, including where it fails."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from test.support.policy_functions import load_accelerator, run_program_and_function

FUNCTION_COUNT = 60
MEMORY_READ_PROBABILITY = 0.15  # for each expression
ASSIGNMENT_PROBABILITY = 0.6  # for each statement, as opposed to a branch
SOURCE_HEADER = """\
import math
import numpy as np

def control(state, k=1.0, n: int = 1, is_on=False):
    memory = state.memory
    a, b = state.position
    c = float(state.velocity[0])
"""
RANGES = {"k": (-2, 2), "n": (-2, 3), "is_on": (0, 1)}
VARIABLES = ("a", "b", "c")
LEAF_EXPRESSIONS = (
    *VARIABLES,
    "k",
    "n",
    "state.time",
    "state.velocity[1]",
    "0",
    "2",
    "-0.5",
    "1.5",
)
MEMORY_KEYS = ("first", "second")
MODES = ("'swing'", "'catch'", "None", "True")
# Python and the program round each of these identically, so no comparison can differ.
EXPRESSION_TEMPLATES = (
    *("({} + {})", "({} - {})", "({} * {})", "({} / (1 + abs({})))", "({} % 0.7)", "({} // 0.3)"),
    *("(-{})", "min({}, {})", "max({}, {}, 0.1)", "round({})", "int({})", "float({})"),
    *("math.sin({})", "math.tanh({})", "math.floor({})", "math.sqrt(3 + {})", "np.sign({})"),
    *("np.clip({}, -1, {})", "np.maximum({}, {})", "float(np.where({} > 0, {}, {}))"),
)


class FunctionGenerator:
    """Generates nested branches and early returns, with numbers and modes in the memory."""

    def __init__(self, seed):
        self._random = random.Random(seed)

    def generate_source(self):
        lines = [*self._generate_block(depth=2, statement_count=4), self._generate_return()]
        return SOURCE_HEADER + "\n".join(indent_lines(lines))

    def _generate_expression(self, depth=2):
        choose = self._random.choice
        if self._random.random() < MEMORY_READ_PROBABILITY:
            return f"memory.get({choose(MEMORY_KEYS)!r}, {choose(LEAF_EXPRESSIONS)})"
        if depth == 0:
            return choose(LEAF_EXPRESSIONS)
        template = choose(EXPRESSION_TEMPLATES)
        operands = [self._generate_expression(depth - 1) for _ in range(template.count("{}"))]
        return template.format(*operands)

    def _generate_condition(self):
        choose = self._random.choice
        operator = choose(["<", "<=", ">", ">=", "==", "!="])
        comparison = f"{self._generate_expression(1)} {operator} {self._generate_expression(0)}"
        flag_condition = choose(
            ["is_on", "c", "'first' in memory", f"memory.get('mode') == {choose(MODES)}"]
        )
        return choose(
            [
                comparison,
                flag_condition,
                f"{comparison} and {flag_condition}",
                f"not {flag_condition} or {comparison}",
            ]
        )

    def _generate_return(self):
        return f"return [{self._generate_expression()}, a + b + c + memory.get('first', 0)]"

    def _generate_block(self, depth, statement_count):
        return [line for _ in range(statement_count) for line in self._generate_statement(depth)]

    def _generate_statement(self, depth):
        choose = self._random.choice
        if depth == 0 or self._random.random() < ASSIGNMENT_PROBABILITY:
            assignments = [
                f"{choose(VARIABLES)} = {self._generate_expression()}",
                f"memory[{choose(MEMORY_KEYS)!r}] = float({self._generate_expression()})",
                f"memory['mode'] = {choose(MODES)}",
                f"memory.pop({choose(MEMORY_KEYS)!r}, None)",
            ]
            return self._random.choices(assignments, weights=[4, 4, 2, 1])
        lines = [f"if {self._generate_condition()}:"]
        lines += indent_lines(self._generate_block(depth - 1, statement_count=2))
        endings = [
            [],
            indent_lines([self._generate_return()]),
            indent_lines(["assert a < 1.5"]),
            ["else:", *indent_lines(self._generate_block(depth - 1, statement_count=1))],
        ]
        return lines + choose(endings)


def indent_lines(lines):
    return [f"    {line}" for line in lines]


@pytest.mark.slow
def test_trace_of_generated_function_equals_python():
    compared_count = 0
    failed_count = 0
    for seed in range(FUNCTION_COUNT):
        source = FunctionGenerator(seed).generate_source()
        accelerator = load_accelerator(source, RANGES)
        if accelerator.trace.program is None:
            assert "has over" in accelerator.trace.limitations[0], source
            continue
        actual, expected = run_program_and_function(accelerator, np.random.default_rng(seed))
        # A NaN in the first joint's command marks the failure of the rest of the episode.
        has_failed = np.logical_or.accumulate(np.isnan(actual[..., 0]))
        actual[has_failed] = np.nan
        assert_array_equal(actual, expected, err_msg=source)
        compared_count += 1
        failed_count += np.isnan(expected).any()
    assert compared_count > 0.9 * FUNCTION_COUNT
    assert 0 < failed_count < compared_count / 2
