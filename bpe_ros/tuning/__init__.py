"""Tunes the ROS parameters of other nodes, and restores their values after every kind of exit."""
