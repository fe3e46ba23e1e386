"""Objective functions and loops for the optimizer tests."""

import io

import numpy as np


def compute_sphere_returns(points):
    """Return the negated sphere function, whose maximum is 0 at the origin."""
    return -(points**2).sum(axis=-1)


def compute_ellipsoid_returns(points):
    """Return a negated ellipsoid function, whose maximum is 0 where every parameter is 1."""
    return compute_sphere_returns((points - 1) * np.arange(1, points.shape[-1] + 1))


def run_iterations(optimizer, objective, iteration_count):
    for _ in range(iteration_count):
        optimizer.tell(objective(optimizer.ask()))
    return optimizer


def run_episodes(optimizer, objective, episode_count):
    """Run as many iterations as `episode_count` allows."""
    candidates = optimizer.ask()
    while episode_count >= len(candidates):
        optimizer.tell(objective(candidates))
        episode_count -= len(candidates)
        candidates = optimizer.ask()
    return optimizer


def save_and_load_state(optimizer):
    """Return the state of `optimizer` after a round trip through a file without pickles."""
    buffer = io.BytesIO()
    np.savez(buffer, **optimizer.state())
    buffer.seek(0)
    return dict(np.load(buffer, allow_pickle=False))
