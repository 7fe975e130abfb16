"""Times one hop of the npm package in Node, beside onnxruntime-web on one thread.

Usage: npm install --prefix FOLDER onnxruntime-web && python benchmarks/web.py --modules FOLDER [MODEL...]

The peer gets the unedited file, and for a whole-sequence model its receptive field, as in streams.py.
"""

import json
import statistics
import subprocess
from pathlib import Path

from workloads import WORKLOADS  # isort: skip (it makes the tests' modules importable, so it comes first)

import numpy as np
import onnx
from export.export_testing import export
from measuring import markdown, parser_for
from networks import streamed

_HOST = Path(__file__).with_name("hosts") / "web.mjs"
_CHECKED_STEPS = 48


def _job(workload):
    signal = workload.feeds(_CHECKED_STEPS * workload.hop)[workload.signal]
    with workload.program.stream() as stream:
        expected = streamed(
            stream, {workload.signal: signal}, workload.options["time"], [0, None], workload.output_axes
        )
    feeds = workload.feeds(workload.peer_frames())
    return {
        "name": workload.signal,
        "signal": signal.ravel().tolist(),
        "sums": {name: float(np.abs(each).sum()) for name, each in expected.items()},
        "hop": workload.feeds(workload.hop)[workload.signal].ravel().tolist(),
        "feeds": {
            name: {"dtype": each.dtype.name, "shape": each.shape, "values": each.ravel().tolist()}
            for name, each in feeds.items()
        },
    }


def prepared(workload):
    exported = export(workload.model, "wasm", **workload.options)
    onnx.save(workload.model, exported.folder / "peer.onnx")
    (exported.folder / "job.json").write_text(json.dumps(_job(workload)))
    return exported


def main():
    parser = parser_for(__doc__, WORKLOADS, seconds=1.5)
    parser.add_argument("--modules", type=Path, required=True, help="The folder that holds node_modules.")
    arguments = parser.parse_args()
    rows, leads = [], []
    for name in arguments.models or WORKLOADS:
        exported = prepared(WORKLOADS[name])
        command = ["node", _HOST, exported.folder, arguments.modules.resolve(), str(arguments.seconds)]
        times = json.loads(subprocess.check_output(command))
        leads.append(times["peer"] / times["push"])
        sizes = (f"{size / 1000:,.0f}" for size in (exported.sizes.weight_bytes, exported.sizes.code_bytes))
        rows.append([name, *(f"{times[way]:,.1f}" for way in ("step", "push", "peer")), f"{leads[-1]:.1f}×", *sizes])
    headings = ["Model", "`step`, µs", "`push`, µs", "onnxruntime-web, µs", "Lead of `push`", "Weights, KB", "Rest, KB"]
    print(markdown(headings, rows), f"Geometric mean: {statistics.geometric_mean(leads):.1f}×", sep="\n\n")


if __name__ == "__main__":
    main()
