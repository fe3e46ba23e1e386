"""The learner node, the runner node that evaluates its candidates, and the viewer node."""
