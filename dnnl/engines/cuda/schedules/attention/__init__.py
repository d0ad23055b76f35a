"""Attention: two products and a softmax in one kernel, with no scores in memory."""
