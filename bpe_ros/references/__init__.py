"""Turns the settings `trajectory`, `tool` and `duration` into a checked reference motion."""
