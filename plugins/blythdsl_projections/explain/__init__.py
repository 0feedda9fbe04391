"""Telling the user what a projection did, or which lines clash."""
