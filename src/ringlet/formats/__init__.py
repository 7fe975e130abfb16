"""Data files: recordings in and results out, block by block. Nothing here knows the compiler."""

from ringlet.formats.arrangement import arrange_array, arrange_table
from ringlet.formats.descriptions import Input, Output, Recording
from ringlet.formats.image import ImageOptions
from ringlet.formats.plot import Plot
from ringlet.formats.reading import ReadOptions, is_audio, open_recording, parse_input
from ringlet.formats.table_layout import TableOptions
from ringlet.formats.writing import write_results

__all__ = [
    "ImageOptions",
    "Input",
    "Output",
    "Plot",
    "ReadOptions",
    "Recording",
    "TableOptions",
    "arrange_array",
    "arrange_table",
    "is_audio",
    "open_recording",
    "parse_input",
    "write_results",
]
