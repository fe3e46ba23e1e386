"""Records, errors and utilities that every other package shares."""
