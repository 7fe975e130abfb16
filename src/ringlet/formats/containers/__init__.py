"""Finds all the audio in a file. libsndfile decodes it, but trusts headers and stops after the first recording."""

from ringlet.formats.containers.scanning import scan_file
from ringlet.formats.containers.segments import FileBytes, Segment, SegmentFile

__all__ = ["FileBytes", "Segment", "SegmentFile", "scan_file"]
