"""Expectations under independent observations."""
