"""Posteriors, and the actions that minimise the loss under them."""
