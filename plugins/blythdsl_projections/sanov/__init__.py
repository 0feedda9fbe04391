"""The chance that a sample's empirical distribution lies in a set."""
