"""Engines, streams, memory, dispatch, caches and verbose: what runs any op on any engine."""
