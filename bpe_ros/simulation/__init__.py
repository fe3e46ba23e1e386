"""Simulation: one rollout over any physics backend, Gymnasium environments, and worker pools."""
