"""Output-error identification: fits simulated motion to recorded motion, by multiple shooting."""
