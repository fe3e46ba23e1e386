"""Recordings of a robot: episode CSV files, text tables from other tools, and rosbag2."""
