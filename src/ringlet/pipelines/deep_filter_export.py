"""Reads what DeepFilterNet's exporter writes: three networks and their settings, in an archive or a folder."""

from __future__ import annotations

import configparser
import tarfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import onnx
from google.protobuf.message import DecodeError

from ringlet import files
from ringlet.errors import RingletError
from ringlet.signal.block import check_counts

_NETWORKS = ("enc.onnx", "erb_dec.onnx", "df_dec.onnx")
_NAMES = (*_NETWORKS, "config.ini")
_MOST_UNPACKED_BYTES, _MOST_MEMBERS = 1 << 29, 1000
_REMEDY = "give DeepFilterNet3_onnx.tar.gz from DeepFilterNet's models, or the folder that holds its files"


@dataclass(frozen=True)
class Export:
    encoder: onnx.ModelProto
    gain_decoder: onnx.ModelProto
    filter_decoder: onnx.ModelProto
    rate: int
    size: int  # of a frame
    hop: int
    bands: int
    narrowest_band: int  # in bins
    filtered_bins: int  # the lowest, which get a filter instead of a gain
    lookahead: int  # in frames
    memory_seconds: float  # of the running means that normalise the features


def read_export(path: Path) -> Export:
    contents = {name: files.read_bytes(path / name) for name in _NAMES} if path.is_dir() else _unpacked(path)
    try:
        (settings := configparser.ConfigParser()).read_string(contents["config.ini"].decode("utf-8-sig"))
        keys = "sr", "fft_size", "hop_size", "nb_erb", "min_nb_erb_freqs", "nb_df", "df_order"
        counts = {key: settings.getint("df", key) for key in keys}
        lookahead, memory_seconds = settings.getint("df", "df_lookahead"), settings.getfloat("df", "norm_tau")
        is_third = settings.get("train", "model") == "deepfilternet3"
        is_usable = is_third and settings.getint("deepfilternet", "conv_lookahead") == lookahead
        encoder, gain_decoder, filter_decoder = (onnx.load_model_from_string(contents[name]) for name in _NETWORKS)
    except (configparser.Error, ValueError, DecodeError) as failure:
        raise RingletError(f"cannot read {path}: {failure}; {_REMEDY}") from failure
    if not (is_usable and 0 <= lookahead < counts["df_order"] and 0 < memory_seconds < 1e6):
        raise RingletError(f"the settings in {path} are not those of a DeepFilterNet3; {_REMEDY}")
    check_counts(**counts)
    check_counts(2, nb_erb=counts["nb_erb"], nb_df=counts["nb_df"])  # the running means start from ramps over them
    return Export(
        encoder,
        gain_decoder,
        filter_decoder,
        rate=counts["sr"],
        size=counts["fft_size"],
        hop=counts["hop_size"],
        bands=counts["nb_erb"],
        narrowest_band=counts["min_nb_erb_freqs"],
        filtered_bins=counts["nb_df"],
        lookahead=lookahead,
        memory_seconds=memory_seconds,
    )


def _unpacked(path: Path) -> dict[str, bytes]:
    contents = {}
    try:
        with tarfile.open(path) as archive:
            for number, member in enumerate(archive):
                if number >= _MOST_MEMBERS or member.offset_data + member.size > _MOST_UNPACKED_BYTES:
                    raise RingletError(f"{path} holds far more than a DeepFilterNet3; {_REMEDY}")
                name = PurePosixPath(member.name).name
                if name in _NAMES and member.isfile() and (file := archive.extractfile(member)):
                    contents[name] = file.read()
    except RingletError:
        raise
    except Exception as failure:  # the errors of tarfile and its decompressors share no other base
        raise RingletError(f"cannot unpack {path}: {' '.join(str(failure).split())}; {_REMEDY}") from failure
    if missing := [name for name in _NAMES if name not in contents]:
        raise RingletError(f"{path} holds no {missing[0]}; {_REMEDY}")
    return contents
