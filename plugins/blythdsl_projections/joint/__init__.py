"""Reverse and joint projections."""
