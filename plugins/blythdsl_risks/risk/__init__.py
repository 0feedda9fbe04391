"""Risks at given parameter values, and integrated against a prior."""
