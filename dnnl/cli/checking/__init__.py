"""Test data, and the results that a correct engine may give for it."""
