"""Streams the decoder of the Mimi codec from one offline export, and compares it with one offline call.

Usage: python benchmarks/mimi.py [MODEL.onnx] [--frames N]
       (needs `pip install '.[benchmark]' torch transformers onnxscript`, and downloads kyutai/mimi)

The decoder is exported to MODEL.onnx unless that file exists. Its transformer sees 250 positions, two to a frame, so
the default of 160 frames makes every ring wrap.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import onnxruntime

import ringlet

CODEBOOKS, ENTRIES, FRAME_MILLISECONDS = 8, 2048, 80
TOLERANCE = 1e-4  # of the largest sample


def export(path):
    import torch
    import transformers

    class Decoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.codec = transformers.MimiModel.from_pretrained("kyutai/mimi")

        def forward(self, codes):
            return self.codec.decode(codes, return_dict=False)[0]

    example, open_axes = torch.zeros(1, CODEBOOKS, 20, dtype=torch.int64), {2: torch.export.Dim.DYNAMIC}
    names = {"input_names": ["codes"], "output_names": ["audio"]}
    torch.onnx.export(Decoder().eval(), (example,), path, dynamic_shapes=(open_axes,), verbose=False, **names)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, nargs="?", default=Path("mimi_decoder.onnx"))
    parser.add_argument("--frames", type=int, default=160)
    arguments = parser.parse_args()
    if not arguments.model.exists():
        export(arguments.model)
    codes = np.random.default_rng(0).integers(ENTRIES, size=(1, CODEBOOKS, arguments.frames))
    (offline,) = onnxruntime.InferenceSession(arguments.model).run(None, {"codes": codes})

    start = time.perf_counter()
    program = ringlet.compile(arguments.model, time={"codes": 2})
    print(f"compiled in {time.perf_counter() - start:.1f} s, with a latency of {program.latency} frames")
    pieces, seconds = [], []
    with program.stream() as stream:
        for frame in np.split(codes, arguments.frames, axis=2):
            start = time.perf_counter()
            pieces.append(stream.push({"codes": frame})["audio"])
            seconds.append(time.perf_counter() - start)
        pieces.append(stream.flush()["audio"])
    error = np.abs(np.concatenate(pieces, axis=2) - offline).max() / np.abs(offline).max()
    print(f"{1000 * statistics.median(seconds):.1f} ms for each frame of {FRAME_MILLISECONDS} ms")
    print(f"differs from one call of ONNX Runtime by {error:.1e} of the largest sample")
    if not error < TOLERANCE:
        raise SystemExit("the stream is wrong")


if __name__ == "__main__":
    main()
