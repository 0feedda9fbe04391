"""The posterior of the truth, given that the sample lies in a set."""
