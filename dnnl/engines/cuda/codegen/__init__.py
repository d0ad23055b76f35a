"""From values and sizes to a kernel's source and its parameter's bytes."""
