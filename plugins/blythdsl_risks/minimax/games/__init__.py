"""Solving a statistical game on arrays: nature picks a prior, the statistician a rule.

These solvers only propose. `minimax.certificates` computes the bounds afresh, so no tolerance here
decides a verdict: a poor choice costs time, or leaves the bounds apart.
"""
