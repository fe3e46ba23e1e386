"""Rounds arrays to the tuples that a policy stores, and for display."""

from bpe_ros.core.arrays import Array

Vector = tuple[float, ...]
Matrix = tuple[Vector, ...]

SIGNIFICANT_DIGITS = 10
NOISE_DECIMALS = 9  # rounding to this many decimals turns numerical noise into exact zeros


def round_vector(values: Array) -> Vector:
    """Round `values`, so that machines with different linear algebra create the same policy."""
    # Adding 0.0 converts -0.0 to 0.0.
    return tuple(float(f"{value:.{SIGNIFICANT_DIGITS}g}") + 0.0 for value in values)


def round_matrix(matrix: Array) -> Matrix:
    return tuple(round_vector(row) for row in matrix)


def format_vector(values: Array) -> str:
    """Return `values` for the user, as a YAML list with four significant digits."""
    return f"[{', '.join(f'{value:.4g}' for value in values)}]"
