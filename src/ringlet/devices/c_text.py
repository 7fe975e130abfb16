"""For plugins: numbers, indices and names as C."""

from ringlet.codegen.c_text import c_array, c_fields, c_index, c_list, c_number, c_size, c_string, c_type

__all__ = ["c_array", "c_fields", "c_index", "c_list", "c_number", "c_size", "c_string", "c_type"]
