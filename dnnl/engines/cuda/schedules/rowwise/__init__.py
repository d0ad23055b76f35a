"""Reductions along rows, whose results feed further reductions and every element of the row."""
