"""Puts generated code, its tables and its weights together as a program file."""
