"""The names of the ready pipelines. Those are `ringlet.Model`s, so each is imported only when it is used."""

from __future__ import annotations

import importlib
import inspect
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from ringlet.errors import RingletError
from ringlet.pretrained.fetching import Notify
from ringlet.pretrained.named import Display, Located
from ringlet.pretrained.silero import SILERO_VAD

_SETTING = re.compile(r"([a-z_]+)=(.*)")


@dataclass(frozen=True)
class NamedPipeline:
    """`name:a,key=b` stands for the call `name("a", key=b)` of `ringlet.pipelines`, with _ for each - in the name."""

    name: str
    summary: str
    licence: str
    origin: str
    module: str  # of `ringlet.pipelines`; it may have a `DISPLAY`

    def _module(self) -> ModuleType:
        return importlib.import_module(f"ringlet.pipelines.{self.module}")

    @property
    def display(self) -> type[Display] | None:
        return getattr(self._module(), "DISPLAY", None)

    def locate(self, arguments: Sequence[str], rate: int | None, notify: Notify | None) -> Located:
        build = getattr(self._module(), self.name.replace("-", "_"))
        files, settings = list[str](), dict[str, Any]()
        for argument in arguments:
            if not (found := _SETTING.fullmatch(argument)):
                files.append(argument)
            elif found[1] in settings:
                raise RingletError(f"{self.name} is given `{found[1]}` twice; give it once")
            else:
                settings[found[1]] = _value(found[2])
        if rate and settings.setdefault("rate", rate) != rate:
            raise RingletError(f"{self.name} has rate={settings['rate']}, and --rate is {rate}; leave out either")
        try:
            call = inspect.signature(build).bind(*files, **settings)
        except TypeError as mismatch:
            raise RingletError(
                f"{self.name}: {mismatch}; write {self.name}:{_usage(build)}, for {self.origin}"
            ) from None
        return Located(build(*call.args, **call.kwargs), named=self)


def _value(text: str) -> int | float | str:
    for kind in int, float:
        with suppress(ValueError):
            return kind(text)
    return text


def _usage(build: Any) -> str:
    parameters = inspect.signature(build).parameters.values()
    files = [parameter.name.upper() for parameter in parameters if parameter.kind != parameter.KEYWORD_ONLY]
    settings = [f"[,{parameter.name}=...]" for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]
    return ",".join(files) + "".join(settings)


VOICE_ACTIVITY = NamedPipeline(
    name="voice-activity",
    summary="Silero VAD with the starts and ends of speech",
    licence=SILERO_VAD.licence,
    origin=SILERO_VAD.origin,
    module="vad",
)
WAKE_WORD = NamedPipeline(
    name="wake-word",
    summary="openWakeWord: a score for each word, every 80 ms",
    licence="CC BY-NC-SA 4.0, non-commercial",
    origin="the wheel openwakeword==0.4.0",
    module="open_wake_word",
)
PIPELINES = (
    VOICE_ACTIVITY,
    WAKE_WORD,
    NamedPipeline(
        name="gtcrn",
        summary="GTCRN: a very small denoiser, at 16 kHz",
        licence="MIT",
        origin="your copy of gtcrn.onnx",
        module="denoisers",
    ),
    NamedPipeline(
        name="dtln",
        summary="DTLN: a denoiser with a hop of 8 ms, at 16 kHz",
        licence="MIT",
        origin="your copies of model_1.onnx and model_2.onnx",
        module="denoisers",
    ),
    NamedPipeline(
        name="deepfilternet3",
        summary="DeepFilterNet3: a full-band denoiser, at 48 kHz",
        licence="MIT or Apache-2.0",
        origin="your copy of DeepFilterNet3_onnx.tar.gz",
        module="deep_filter",
    ),
)
