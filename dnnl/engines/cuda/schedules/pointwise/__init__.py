"""Each element of the outputs from the same point of the inputs, in the outputs' own order."""
