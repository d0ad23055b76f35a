"""A module for each op: its problem as a fusion, and its implementations, best first."""
