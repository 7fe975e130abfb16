"""Rewrites that keep a graph's meaning and make it cheaper on any device."""
