"""Equation-error identification: fits inverse dynamics to recorded torques."""
