"""The sim_robot node: a simulated robot with the topics of a ros2_control robot."""
