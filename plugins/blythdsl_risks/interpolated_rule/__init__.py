"""A Bayes rule as a function of one observation, with its jumps and tails."""
