"""System identification: estimates the dynamics of a robot from recordings of it."""
