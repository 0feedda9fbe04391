"""What the formulas show of the observations, the loss and the symmetry of a problem."""
