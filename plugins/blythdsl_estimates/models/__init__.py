"""Weighted regressions and survival curves, each with its derivative in the weights."""
