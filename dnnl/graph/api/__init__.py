"""The front end that oneDNN specifies. It records its partitions with the builder."""
