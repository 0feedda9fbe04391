"""The range of a quantity over a set."""
