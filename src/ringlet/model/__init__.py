"""Computational models: variables, and the operations that compute some of them from others."""
