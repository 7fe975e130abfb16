"""The CPU's code generator: layouts, register tiles, packed weights and one arena."""
