"""Translates a Python function to a branch-free `Program`, by calling it with symbolic numbers.

The function is called once for each combination of its branches, and the results are merged with
select instructions. A path that cannot be traced gives a NaN command, so the simulation knows which
episodes to repeat in Python. This package imports numba.
"""
