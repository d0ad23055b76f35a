"""Matrix products: hand-written mainloops that end in a fusion's functor."""
