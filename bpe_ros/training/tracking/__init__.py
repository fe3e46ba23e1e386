"""Iterative learning control, which corrects a command until the robot follows a reference."""
