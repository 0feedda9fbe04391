"""Proved transformations of a problem into a smaller one."""
