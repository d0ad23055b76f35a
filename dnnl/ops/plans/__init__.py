"""Turns NumPy's way of asking (axes, broadcasting, promotion) into primitive descriptors."""
