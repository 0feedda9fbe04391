"""Projections of families, priors and posteriors: exponential tilts on the whole space."""
