"""The nodes that command a robot: a client requests motion, which the guard checks and forwards."""
