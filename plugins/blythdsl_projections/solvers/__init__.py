"""The forward projection onto a polyhedron: raking, and Newton's method on the dual."""
