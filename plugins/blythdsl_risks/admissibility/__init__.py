"""Admissibility by theorem."""
