"""Batches, results, controllers and commands as standard ROS messages."""
