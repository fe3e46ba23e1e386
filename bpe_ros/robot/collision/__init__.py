"""Collision shapes, distance queries and the collision check."""
