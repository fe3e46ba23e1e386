"""Self-contained HTML reports about runs and fitted models."""
