"""The kinds of op: what each takes, and the nodes that it becomes."""
