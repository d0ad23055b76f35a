"""A file for each primitive: its public functions, and how a call becomes a descriptor."""
