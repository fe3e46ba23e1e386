"""The common interface: argument validation, bounds, and the keys of a checkpoint."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from bpe_ros.core.errors import BpeError
from bpe_ros.optimizers.box_transform import BoxTransform
from bpe_ros.optimizers.bpe import BPE
from bpe_ros.optimizers.gmds import GMDS
from bpe_ros.optimizers.preconditioned import PreconditionedOptimizer
from bpe_ros.optimizers.restart import RestartOptimizer
from bpe_ros.optimizers.subspace import SubspaceOptimizer
from bpe_ros.optimizers.surrogate import Surrogate
from bpe_ros.optimizers.trust_region_bayesian import TrustRegionBayesianOptimizer
from bpe_ros.optimizers.updates import StudentUpdate
from bpe_ros.optimizers.weightings import PaperWeighting


@pytest.mark.parametrize("optimizer_class", [BPE, Surrogate])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("mean", []),
        ("mean", [np.nan, 0]),
        ("mean", "ab"),
        ("sigma", 0),
        ("sigma", [1, 1, 1]),
        ("seed", None),
        ("repeats", 0),
        ("bounds", (1, 2)),
        ("bounds", (0, 0)),
        ("bounds", ([0, 0, 0], 1)),
        ("bounds", 5),
        ("bounds", (np.nan, 1)),
    ],
)
def test_constructor_rejects_invalid_argument(optimizer_class, name, value):
    constructor_arguments = {"mean": [0, 0], "sigma": 1, name: value}
    with pytest.raises(BpeError, match=f"^{name}"):
        optimizer_class(**constructor_arguments)


@pytest.mark.parametrize(
    ("name", "value"), [("population", 2.5), ("weighting", "bayes"), ("update", "fixed")]
)
def test_evolution_strategy_rejects_invalid_argument(name, value):
    with pytest.raises(BpeError, match=name):
        GMDS([0], 1, **{name: value})


def test_paper_weighting_requires_four_repeats():
    with pytest.raises(BpeError, match="repeats of 4"):
        BPE([0], 1, repeats=3, weighting=PaperWeighting())
    optimizer = BPE([0], 1, repeats=4, weighting=PaperWeighting())
    with pytest.raises(BpeError, match="repeats of 4"):
        optimizer.tell(optimizer.ask())


def test_tell_requires_ask():
    with pytest.raises(BpeError, match="ask"):
        BPE([0.0], 1).tell([1.0])


@pytest.mark.parametrize("returns", [[0, 0, 0], [[1], [1, 2]]])
def test_tell_rejects_returns_of_wrong_shape(returns):
    optimizer = BPE([0], 1, population=2)
    optimizer.ask()
    with pytest.raises(BpeError, match="returns"):
        optimizer.tell(returns)


def test_restore_rejects_state_with_missing_key():
    with pytest.raises(BpeError, match="iteration"):
        BPE([0], 1).restore({})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("optimizer_class", "iteration_count", "tolerance"),
    [
        (Surrogate, 40, 1e-4),
        (BPE, 150, 0.02),
        (TrustRegionBayesianOptimizer, 70, 0.15),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_bounded_optimum_matches_scipy(optimizer_class, iteration_count, tolerance, seed):
    rng = np.random.default_rng(seed)
    axes = np.eye(4) + 0.3 * rng.normal(size=(4, 4))
    unconstrained_optimum = 1.5 * rng.normal(size=4)
    lower = [-1, 0, -1, -9]

    def compute_cost(points):
        return (((points - unconstrained_optimum) @ axes) ** 2).sum(axis=-1)

    def is_within_bounds(points):
        return (points >= lower).all() and (points <= 1).all()

    optimizer = optimizer_class(np.zeros(4), 0.3, seed, bounds=(lower, 1))
    for _ in range(iteration_count):
        candidates = optimizer.ask()
        assert is_within_bounds(candidates)
        optimizer.tell(-compute_cost(candidates))
    scipy_bounds = [(bound, 1) for bound in lower]
    scipy_optimum = minimize(compute_cost, np.zeros(4), bounds=scipy_bounds, tol=1e-12)
    assert compute_cost(optimizer.mean) == pytest.approx(scipy_optimum.fun, abs=tolerance)
    assert is_within_bounds(optimizer.get_ensemble())


def test_initial_center_maps_to_mean_near_bound():
    mean = [0.0, 0.3, 0.95]
    optimizer = BPE(mean, 0.5, bounds=(0, 1))
    transform = BoxTransform(optimizer.bounds, optimizer.sigma)
    assert_allclose(transform.map_to_box(optimizer.center), mean, atol=1e-12)


def test_checkpoint_keys_match_run_format():
    def get_top_level_keys(optimizer):
        keys = {key.partition(".")[0] for key in optimizer.state()}
        assert keys >= {"iteration", "mean", "sigma", "repeats"}
        return " ".join(sorted(keys - {"iteration", "mean", "sigma", "repeats"}))

    mean = np.zeros(2)
    bpe = BPE(mean, 1)
    assert get_top_level_keys(bpe) == "average centre origin unit update weighting"
    assert " ".join(bpe.weighting.state()) == "usual"
    assert " ".join(bpe.update.state()) == (
        "age effort window path settled widening ceiling covariance.root covariance.path"
    )
    assert " ".join(StudentUpdate().state()) == "freedom"
    assert get_top_level_keys(TrustRegionBayesianOptimizer(mean, 1)) == "points returns"
    assert get_top_level_keys(Surrogate(mean, 1)) == (
        "changes costs gradient hessian levels points radius scale shape steps stride unit"
    )
    subspace = SubspaceOptimizer(mean, np.eye(2), BPE)
    assert get_top_level_keys(subspace) == "basis first inner origin rank records start width"
    preconditioned = PreconditionedOptimizer(mean, lambda *_: np.copy, bpe)
    assert get_top_level_keys(preconditioned) == "inner moments offset origin"
    restart = RestartOptimizer(mean, mean + 1, lambda *_: bpe, (), is_stochastic=False)
    assert get_top_level_keys(restart) == (
        "best challenger champion left levels origin recipes stage unit"
    )
