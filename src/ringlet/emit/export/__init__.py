"""Exports a model as C source or as an npm package, from the same generated code and streaming core as a program."""
