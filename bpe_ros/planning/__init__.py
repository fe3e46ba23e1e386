"""Trajectory optimization and feedback design on the compiled physics, for a swing-up."""
