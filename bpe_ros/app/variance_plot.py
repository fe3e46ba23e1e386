"""The plot of the principal components of a library's solutions."""

import io

import numpy as np
from matplotlib.figure import Figure

from bpe_ros.app import colors
from bpe_ros.optimizers.pca import Pca

MAX_COMPONENT_COUNT = 12
MIN_LABELED_FRACTION = 5e-4  # a smaller fraction would be rounded to 0.0%


def plot_explained_variance(pca: Pca) -> bytes:
    """Return a PNG bar chart of each component's variance, gray beyond `pca.rank`."""
    fractions = np.diff(pca.cumulative_explained_fractions, prepend=0)[:MAX_COMPONENT_COUNT]
    component_numbers = np.arange(1, len(fractions) + 1)
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.add_subplot(
        xlabel="Component", ylabel="Fraction of the variance", xticks=component_numbers
    )
    bar_colors = np.where(component_numbers <= pca.rank, colors.BLUE, colors.GRAY).tolist()
    bars = axes.bar(component_numbers, fractions, color=bar_colors, log=True)
    labels = [
        f"{fraction:.1%}" if fraction > MIN_LABELED_FRACTION else "" for fraction in fractions
    ]
    axes.bar_label(bars, labels)
    axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
