"""Policy search: problems, initializers, trainers, and the session that stores a run."""
