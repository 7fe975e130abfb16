"""Finds what moves along time and what must be remembered, and turns a graph into one step of a stream."""
