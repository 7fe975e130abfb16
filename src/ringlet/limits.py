"""The largest inputs that Ringlet accepts. Anything larger is refused before work is spent on it."""

MAXIMUM_RANK = 12  # equals RINGLET_MAX_RANK in ringlet.h
MAXIMUM_ELEMENTS = 1 << 31
MAXIMUM_NODES = 1_000_000
MAXIMUM_NESTING = 32
MAXIMUM_PERIOD = 1 << 22  # the product of strides along time, and the hop
MAXIMUM_ITERATIONS = 1 << 24  # of one Loop that counts
MAXIMUM_REPEATS = (1 << 31) - 1  # of one that data ends; context.c has it in a message
MAXIMUM_UNROLLED = 2048  # iterations of loops that are spelled out one by one, over a whole model
MAXIMUM_FOLDED_BYTES = 1 << 30  # of constants computed while compiling, over a whole model
MAXIMUM_FOLDED_GROWTH = 32  # more such bytes for each byte of the model
MAXIMUM_TREE_DEPTH = 2048
