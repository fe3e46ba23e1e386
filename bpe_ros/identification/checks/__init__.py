"""Plausibility checks of a recording before a fit, and validation of the model after it."""
