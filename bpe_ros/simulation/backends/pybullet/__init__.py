"""The PyBullet backend, which is the only one with contact."""
