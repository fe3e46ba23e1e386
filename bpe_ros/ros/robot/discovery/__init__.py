"""Discovery of a robot's controllers, and of other nodes that command them, in the ROS graph."""
