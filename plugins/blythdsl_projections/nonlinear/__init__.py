"""Views that are not linear: tangents, relaxations, and branch and bound."""
