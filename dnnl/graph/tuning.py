"""The limits of fusion."""

# A node with several users is computed again in each, if it takes no more instructions than this,
# and reads no more than this many times its own bytes.
MAX_RECOMPUTED, RECOMPUTED_READS = 8, 1.25
# Past these a node is stored, which bounds the time that a kernel takes to compile.
MAX_INLINED, MAX_INLINED_READS = 64, 12
# What a larger node broadcasts is worth a launch of its own, about 2 microseconds.
MIN_HOISTING_SIZE = 1 << 21

MAX_INSTRUCTIONS, MAX_OPERANDS = 256, 24  # of a partition
MAX_EPILOGUE_OPERANDS = 12  # each takes registers that a mainloop needs
MAX_ROW_OPERANDS = 12  # with all the elements, since rows stay in registers
MAX_COLUMN_SUMS = 3
# A reduction that follows another gains nothing from one kernel if its row cannot stay on chip.
MAX_ROW = 1 << 18

# Partitions that merely share an input join only if they are this close, or tensors would live
# much longer.
SIBLING_DISTANCE = 16
# Maps this small cost little but their launch, so those of one size join even if they share
# nothing: the larger ones if they are that close, and the smallest, of inputs alone, from anywhere.
MAX_SIBLING_SIZE = 1 << 20
MAX_SMALL_SIZE, MAX_SMALL_OPERANDS = 1 << 13, 48
MAX_SPLIT_PIECES = 4  # of a concatenation that the map after it is split along
# A gather that takes at most one in so many elements computes them itself, and they are not stored.
MIN_SPARSE_GATHER = 16
MAX_HEAD_SIZE = 256  # of recognized attention; past it, the products are faster by themselves
