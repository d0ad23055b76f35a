"""Reductions over sliding windows, and the gathers that are their gradients."""
