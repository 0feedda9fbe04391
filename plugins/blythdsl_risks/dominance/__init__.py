"""Searching the parameters: the worst risk of a rule, and which of two rules is better."""
