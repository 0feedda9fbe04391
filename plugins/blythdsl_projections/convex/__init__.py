"""Convex programs over distributions, their certificates, and their solvers."""
