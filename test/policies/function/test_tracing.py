"""A trace computes the commands of its function, or NaN to request the Python fallback."""

import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose

from test.support.policy_functions import load_accelerator, run_program_and_function

PREAMBLE = """\
import enum, functools, math, random, time
from collections import deque, namedtuple
from dataclasses import dataclass
from math import sin
import numpy as np

GAINS = np.array([[1.0, 2.0, 0.1, 0.0], [0.0, -1.0, 0.3, 0.2]])
TARGET = np.array([0.5, -0.5])
TABLE = {"low": [1.0, 2.0, 3.0], 1: 4.0, 0: 5.0}
RNG = np.random.default_rng(0)
LOG = []
Pair = namedtuple("Pair", "first second")
count = 0

class Mode(enum.Enum):
    SLOW = 1
    FAST = 2

@dataclass
class Arm:
    mass: float = 2.0
    def compute_load(self, angle):
        return self.mass * math.cos(angle)

ARM = Arm()

def wrap_angle(angle, half_turn=math.pi):
    return (angle + half_turn) % (2 * half_turn) - half_turn

def create_scaler(factor):
    return lambda value: factor * value

def create_counter():
    total = 0
    def increment_total():
        nonlocal total
        total += 1
        return total
    return increment_total

double_value = create_scaler(2.0)
increment_total = create_counter()
wrap_degrees = functools.partial(wrap_angle, half_turn=180)

def control(state, k=1.0, gains=(1.0, 2.0), n: int = 2, is_on=True, history=[]):
    q, v, memory = state.position, state.velocity, state.memory
    x, y = q
"""
FIRST_BODY_LINE = PREAMBLE.count("\n") + 1
RANGES = {"k": (0.1, 10), "gains": (-3, 3), "n": (0, 4), "is_on": (0, 1)}
UNARY_MATH = "sin cos tan atan sinh cosh tanh exp expm1 fabs floor ceil trunc degrees radians"
UNARY_NUMPY = (
    "sin cos tan arctan sinh cosh tanh exp expm1 abs fabs sign floor ceil trunc rint square "
    "negative deg2rad rad2deg isnan isfinite isinf logical_not cumsum flip sort"
)
BINARY_NUMPY = (
    "add subtract multiply minimum maximum arctan2 hypot copysign less less_equal greater "
    "greater_equal equal not_equal logical_and logical_or logical_xor"
)
TRACEABLE_BODIES = {
    "math": "return [sum(f(x) for f in ({})), 0]".format(
        ", ".join(f"math.{name}" for name in UNARY_MATH.split())
    ),
    "math_domains": """
        r = 0.9 * math.tanh(x)
        first = math.asin(r) + 2 * math.acos(r) + math.sqrt(1 + r) + math.log(2 + r, 3)
        second = math.log1p(r) + math.log2(2 + r) + math.log10(2 + r) + math.pow(2 + r, y)
        third = math.atan2(x, y) + math.hypot(1, x, y) + math.copysign(k, x) + math.fmod(x, 0.3)
        return first + second, third + math.remainder(5 * x, math.tau) + math.isfinite(x)
    """,
    "numpy_unary": "return sum((index + 1.0) * f(q) for index, f in enumerate(({})))".format(
        ", ".join(f"np.{name}" for name in UNARY_NUMPY.split())
    ),
    "numpy_binary": "return sum((index + 1.0) * f(q, v) for index, f in enumerate(({})))".format(
        ", ".join(f"np.{name}" for name in BINARY_NUMPY.split())
    ),
    "numpy_domains": """
        r = 0.9 * np.tanh(q)
        logarithms = np.log(2 + r) + np.log1p(r) + np.log2(2 + r) + np.log10(2 + r)
        quotients = q // 0.3 + q % -0.7 + np.fmod(q, 0.4) + np.reciprocal(2 + r) + (2 + r) ** v
        return np.arcsin(r) + 2 * np.arccos(r) + np.sqrt(1 + r) + logarithms + quotients
    """,
    "operators": "return [x**2 - y**3 + 2**x + abs(-y) + x // 0.4, round(x) + int(3 * y) - +k]",
    "extrema": "return [max(-1, min(1, x), y), min([x, y, 0.2]) + max(x, y, key=abs)]",
    "booleans": """
        is_near = (abs(x) < 0.5) & ~(y > 0) | (v[0] >= 1) ^ (x != y)
        if is_near and not 0 < y <= 1 or is_on is True:
            return [1, 2]
        return [float(x > 0) - (y > 0), x if y else k]
    """,
    "matrix": "return -k * GAINS @ np.concatenate([q - TARGET, v]) + np.dot(GAINS[:, :2].T, v)",
    "constant_algebra": "return np.linalg.inv(GAINS[:, :2]) @ q + np.diag([k, 2]) @ np.ones(2)",
    "reductions": """
        total = q.sum() + np.mean(v) + q.max() + np.min([x, k]) + np.linalg.norm(v)
        return [total + (q > 0).sum(), 1.0 * np.any(q > 0) + (v > 0).all()]
    """,
    "clip_where": """
        return np.where(q > 0, np.clip(k * v, -1, [1, 2]), v.clip(0, 1) + np.clip(x, 0, 1))
    """,
    "unused_nan": "return np.where(q > 0, np.sqrt(q), 0.0)",
    "interpolation": "return np.interp([state.time, x], [0, 0.5, 1.5], [1.0, k, -2.0])",
    "assignment": """
        u = np.zeros(2, dtype=float)
        u[0] = x
        u += np.array([1, y], dtype=float) + np.zeros_like(q) + np.full(2, k)
        u[v > 0] = 3.0
        q[0] = 100
        return np.asarray(u).astype(float) + state.position + state["joint/velocity"]
    """,
    "numpy_scalars": "return [TARGET[0] * x + np.float64(y) / np.sqrt(2), np.pi * x.item()]",
    "helpers": """
        import math as local_math
        from numpy import cos
        angle = wrap_angle(4 * x) + wrap_degrees(400 * y) + sin(x) + cos(y) + local_math.exp(x)
        return Pair(double_value(angle), ARM.compute_load(y) + ARM.mass)
    """,
    "learned_types": "return [sum(gains[0] * x for _ in range(n)), gains[1] * is_on]",
    "indexing": 'return [TABLE["low"][min(int(2 * state.time), 2)], TABLE[int(x > 0)]]',
    "integrator": """
        memory["sum"] = memory.get("sum", 0) + 0.1 * q
        memory.setdefault("count", 0)
        memory["count"] += 1
        return memory["sum"] / memory["count"]
    """,
    "modes": """
        mode = memory.setdefault("mode", None)
        if mode is None:
            memory["mode"] = Mode.SLOW
        elif mode is Mode.SLOW and x > 0:
            memory.update(mode="fast", start=state.time, is_up=y > 0)
        elif mode == "fast" and state.time - memory["start"] > 0.4:
            memory.clear()
        return [memory.get("start", -1), 2 if memory.get("is_up") else len(memory)]
    """,
    "swap": """
        memory["a"], memory["b"] = memory.get("b", x), memory.get("a", y)
        return [memory["a"], memory["b"]]
    """,
    "filter": """
        window = memory.setdefault("window", deque(maxlen=3))
        window.append(v)
        previous = memory.get("nested", {"last": 0})["last"]
        memory["nested"] = {"pair": Pair(x, [y, previous]), "last": x}
        return sum(window) / len(window) + memory["nested"]["pair"].second[1]
    """,
    "aliases": """
        if not memory:
            memory["first"] = memory["second"] = q
            memory["target"] = TARGET
        memory["first"] += v
        return memory["second"] - memory["target"]
    """,
    "handled_exception": """
        try:
            previous = memory["previous"]
        except KeyError:
            previous = x
        memory["previous"] = x
        return [x - previous, 0]
    """,
}
FAILING_BODIES = {
    "raise": "assert x < 1, 'too far'\nreturn q",
    "hidden_division": "return [min(1.0, 1.0 / state.time if x > 0 else 0), 0]",
    "hidden_domain_error": "math.sqrt(x + 1)\nreturn q",
    "nan": "return np.clip(np.sqrt(q + 1), 0, 1)",
    "nan_bound": "return np.maximum(0, np.sign(np.log(q + 1)))",
    "infinity": "return [0, math.inf if x > 1 else 0]",
    "shape": "return q if x < 1 else None",
}
UNTRACEABLE_BODIES = {
    "return q + random.random()": "random.random",
    "return q + np.random.normal()": "np.random.normal",
    "return q + RNG.normal()": "RNG",
    "return q + time.time()": "time.time",
    "print(x)\nreturn q": "print",
    "global count\ncount += 1\nreturn q": "changes count",
    "LOG.append(x)\nreturn q": "changes LOG",
    "TARGET[0] = x\nreturn q": "changes TARGET",
    "ARM.mass = x\nreturn q": "changes ARM.mass",
    "history.append(x)\nreturn q": "changes a default of control",
    "control.previous = x\nreturn q": "changes an attribute of control",
    "return q * increment_total()": "changes total",
    "while x > 1:\n    x -= 1\nreturn q": "over 200 decisions",
    "memory.setdefault('all', []).append(x)\nreturn q": "over 64 layouts",
    "memory['arm'] = Arm()\nreturn q": "instance of Arm",
    "return q * math.gamma(abs(x) + 1)": "not supported",
    "return state['ball/pose'][:2]": "ball/pose",
    "try:\n    return q * math.erf(x)\nexcept Exception:\n    return q": "not supported",
}


def load_function_body(body):
    statements = textwrap.indent(textwrap.dedent(body).lstrip("\n"), "    ")
    return load_accelerator(PREAMBLE + statements, RANGES)


@pytest.mark.parametrize("name", TRACEABLE_BODIES)
def test_program_equals_function(name):
    accelerator = load_function_body(TRACEABLE_BODIES[name])
    actual, expected = run_program_and_function(accelerator, np.random.default_rng(0))
    assert np.isfinite(expected).all()
    limitations = str(accelerator.trace.limitations)
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-12, err_msg=limitations)


@pytest.mark.parametrize("name", FAILING_BODIES)
def test_program_is_nan_at_first_failure_of_function(name):
    accelerator = load_function_body(FAILING_BODIES[name])
    actual, expected = run_program_and_function(accelerator, np.random.default_rng(0))
    has_failed = np.isnan(expected[..., 0])
    assert has_failed.any()
    assert not has_failed.all()
    assert (np.logical_or.accumulate(np.isnan(actual[..., 0])) == has_failed).all()


@pytest.mark.parametrize(("body", "cause"), UNTRACEABLE_BODIES.items())
def test_untraceable_function_has_no_program_and_names_cause(body, cause):
    accelerator = load_function_body(body)
    assert accelerator.trace.program is None
    assert cause in accelerator.trace.limitations[0]


def test_tracing_leaves_module_unchanged():
    accelerator = load_function_body(
        "global count\ncount += 1\nLOG.append(x)\nTARGET[0] = 7\nreturn q"
    )
    assert accelerator.trace.program is None
    module_globals = accelerator.function.target.__globals__
    assert module_globals["count"] == 0
    assert module_globals["LOG"] == []
    assert module_globals["TARGET"][0] == 0.5


def test_untraceable_branch_leaves_other_branches_compiled():
    accelerator = load_function_body("if x > 100:\n    print(x)\nreturn k * q")
    actual, expected = run_program_and_function(accelerator, np.random.default_rng(0))
    assert (actual == expected).all()
    assert accelerator.trace.limitations == (f"uses print (line {FIRST_BODY_LINE + 1})",)


def test_independent_branches_give_linear_program_size():
    accelerator = load_function_body(
        """
        for index in range(6):
            memory[index] = index * x if y > index else math.sin(index + x)
        return [k * y, k * y]
        """
    )
    assert len(accelerator.trace.program.instructions) < 100
