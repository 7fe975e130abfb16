"""Processors, and the bundled C compiler that builds code for them."""
