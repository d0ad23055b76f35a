"""Batch and group normalization: reductions to a few values for each channel, and then a map."""
