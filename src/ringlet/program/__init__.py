"""Puts generated code, its description and its weights into one program file."""
