"""The names that stand for models, and what any argument that stands for a model leads to."""

from __future__ import annotations

import os
import re
from typing import Any

from ringlet.errors import RingletError
from ringlet.pretrained.fetching import HUB_SCHEME, Notify, fetch_from_hub
from ringlet.pretrained.named import Located, NamedModel
from ringlet.pretrained.pipeline_names import PIPELINES
from ringlet.pretrained.silero import SILERO_VAD
from ringlet.pretrained.swift_f0 import SWIFT_F0

MODELS = {model.name: model for model in (SILERO_VAD, SWIFT_F0)}
NAMED: dict[str, NamedModel] = {**MODELS, **{pipeline.name: pipeline for pipeline in PIPELINES}}


def locate(model: Any, notify: Notify | None = None, rate: int | None = None) -> Located:
    """Fetches what a name or an address stands for. A file goes before a model of the same name."""
    if not isinstance(model, str) or os.path.isfile(model):
        return Located(model, rate=rate)
    if model.startswith(HUB_SCHEME):
        return Located(fetch_from_hub(model, notify), rate=rate)
    name, _, arguments = model.partition(":")
    if name in NAMED:
        return NAMED[name].locate(arguments.split(",") if arguments else [], rate, notify)
    if re.fullmatch(r"[\w-]+", name) and not arguments and not os.path.exists(model):
        raise RingletError(
            f"there is no file {model}, and no pretrained model of that name; "
            f"give the path of a model, hf://owner/repository/file.onnx, or one of {', '.join(NAMED)}"
        )
    return Located(model, rate=rate)


def is_name(model: str) -> bool:
    return model.partition(":")[0] in NAMED and not os.path.isfile(model)


def files_in(model: str) -> list[str]:
    """The user's own files that follow a name."""
    return list(filter(os.path.isfile, model.partition(":")[2].split(","))) if is_name(model) else []
