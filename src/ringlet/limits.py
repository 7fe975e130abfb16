"""The largest inputs that Ringlet accepts. Anything larger is refused before work is spent on it."""

MAXIMUM_RANK = 12  # equals RINGLET_MAX_RANK in ringlet.h
MAXIMUM_ELEMENTS = 1 << 31
MAXIMUM_NODES = 1_000_000
MAXIMUM_NESTING = 32
MAXIMUM_PERIOD = 1 << 22  # the product of strides along time, and the hop
