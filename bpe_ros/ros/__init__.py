"""The ROS nodes and their messages. Nothing outside this package imports rclpy."""
