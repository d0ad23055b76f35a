"""How each op runs."""
