"""Episode execution on a real or simulated robot, and the safety monitor that supervises it.

Nothing here imports ROS: the nodes in `bpe_ros.ros` supply the messages and the connections.
"""
