"""Programs carry a Sparsr kernel for each nest, and the plans by which the context stages rows for it."""

from __future__ import annotations

import functools
import tempfile
from pathlib import Path

from ringlet import cache
from ringlet.codegen.c_text import c_array, c_list, c_string
from ringlet.devices.plugin import Device, DeviceCode, Unit
from ringlet.devices.sparsr.kernel import ROWS, fits, kernel_source
from ringlet.devices.sparsr.patterns import recognise
from ringlet.devices.sparsr.staging import StagingWriter
from ringlet.kernels.nests import Nest
from ringlet.schedule.tasks import Task
from ringlet.sparsr import build_kernel, sdk

_BATCH_WORDS = 4 + ROWS  # of a sparsr_batch


class Sparsr(Device):
    summary = "packed bits on a Sparsr processor or its VM"
    table = "ringlet_sparsr"

    def accepts(self, task: Task) -> bool:
        patterns = (recognise(item) if isinstance(item, Nest) else None for item in task.items)
        return all(pattern and fits(pattern) for pattern in patterns)

    def sources(self) -> dict[str, str]:
        return super().sources() | {"sparsr.h": (sdk.SOURCES / "include" / "sparsr.h").read_text(encoding="utf-8")}

    def digest(self) -> str:
        return cache.key(super().digest(), str(sdk.cached_host_library()))

    def generate(self, unit: Unit) -> DeviceCode:
        staging, plans, listings = StagingWriter(unit), list[str](), {}
        for number, task in unit.tasks.items():
            for nest in task.nests:
                pattern = recognise(nest)
                assert pattern
                source = listings[f"{unit.name}_kernel{len(plans)}.sparsr"] = kernel_source(pattern)
                plans.append("\n    " + staging.plan(number, nest, pattern, _built(source, self.folder / "c")))
        table = c_list([c_string(str(sdk.cached_host_library())), len(plans), c_array("sparsr_plan", plans)])
        includes = '#include "sparsr_plan.h"\n#include "support.h"'
        parts = [includes, *staging.functions, f"const sparsr_code {unit.name} = {table};\n"]
        return DeviceCode("\n\n".join(parts), listings)


@functools.lru_cache(maxsize=256)
def _built(source: str, headers: Path) -> bytes:
    with tempfile.TemporaryDirectory(prefix="ringlet-") as folder:
        path = Path(folder) / "kernel.c"
        path.write_text(source, encoding="utf-8")
        return build_kernel(path, arguments={"batch": _BATCH_WORDS}, flags=["-I", str(headers)]).code
