"""Shared node code: settings as parameters, polling, services and the DDS transport."""
