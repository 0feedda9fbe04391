"""Linearisation: the derivative of an expression in the number of copies of each sampled row."""
