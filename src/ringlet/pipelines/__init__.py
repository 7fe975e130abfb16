"""Ready `ringlet.Model`s, each one native program from a microphone's samples to its results."""

from ringlet.pipelines.deep_filter import deepfilternet3
from ringlet.pipelines.denoisers import dtln, gtcrn
from ringlet.pipelines.open_wake_word import wake_word
from ringlet.pipelines.vad import voice_activity

__all__ = ["deepfilternet3", "dtln", "gtcrn", "voice_activity", "wake_word"]
