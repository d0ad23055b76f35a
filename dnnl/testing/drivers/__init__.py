"""A file for each op, named as in `primitives`: its benchdnn driver, and its checkers."""
