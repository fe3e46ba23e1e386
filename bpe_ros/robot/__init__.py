"""The model of a robot and its scene: kinematics, dynamics, limits and collisions."""
