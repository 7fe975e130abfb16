"""Reads Core ML programs, and translates them to `ringlet.operators`."""
