"""Implementations made of other primitives, for any engine."""
