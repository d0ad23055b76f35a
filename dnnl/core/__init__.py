"""Values that need no engine: types, layouts, descriptors, attributes and the schema of an op."""
