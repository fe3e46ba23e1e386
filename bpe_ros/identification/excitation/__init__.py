"""Experiment design: trajectories whose efforts determine a robot's dynamics."""
