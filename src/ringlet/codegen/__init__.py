"""Writes C, for the CPU and, through hooks, for its dialects on accelerators."""
