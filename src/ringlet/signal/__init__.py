"""Signal processing for `ringlet.Model`. It all streams, and follows PyTorch's, SciPy's and librosa's conventions.

Signals are float32 with time on the last axis. Spectra are [..., bins, frames, 2], the real part first.
"""

from ringlet.signal.features import decibels, hysteresis, magnitude, mel, mfcc
from ringlet.signal.filters import fir, iir, resample
from ringlet.signal.layout import downmix, from_pcm, reshape, to_pcm, transpose
from ringlet.signal.spectra import fft, frame, ifft, istft, overlap_add, stft

__all__ = [
    "decibels",
    "downmix",
    "fft",
    "fir",
    "frame",
    "from_pcm",
    "hysteresis",
    "ifft",
    "iir",
    "istft",
    "magnitude",
    "mel",
    "mfcc",
    "overlap_add",
    "resample",
    "reshape",
    "stft",
    "to_pcm",
    "transpose",
]
