"""Motion libraries: the solutions of a family of tasks, and controllers that interpolate them."""
