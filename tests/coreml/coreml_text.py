"""A small compiled model, written out by hand: a causal filter whose past is a declared state."""

import struct

import numpy as np

TAPS = np.float16([[[0.5, -1, 2], [0.25, 3, 1]]])
STREAMING = '[BNNSOptions = dict<string, string>({{"StateMode", "Streaming"}})]'
RANGED = (
    "[FlexibleShapeInformation = tuple<tuple<string, dict<string, tensor<int32, [?]>>>, tuple<string, dict<string, "
    'list<tensor<int32, [2]>, ?>>>>((("DefaultShapes", {{"x", [1, 2, 5]}}), '
    '("RangeDims", {{"x", [[1, 1], [2, 2], [3, 9]]}})))]'
)
FUNCTION = """
    func NAME<ios18>(state<tensor<fp16, [1, 2, 2]>> past, tensor<fp32, [1, 2, FRAMES]> x) ATTRIBUTES {
        tensor<fp16, [1, 2, 2]> old = read_state(input = past)[name = string("old")];
        tensor<fp16, [1, 2, FRAMES]> new = cast(dtype = string("fp16"), x = x);
        tensor<fp16, [1, 2, ?]> wide = concat(axis = int32(-1), interleave = bool(false), values = (old, new));
        tensor<int32, [3]> begin = const()[val = tensor<int32, [3]>([0, 0, -2])];
        tensor<fp16, [1, 2, 2]> tail = slice_by_size(begin = begin, size = tensor<int32, [3]>([1, 2, -1]), x = wide);
        write_state(data = tail, input = past);
        tensor<fp16, [1, 2, 3]> taps = const()[val = tensor<fp16, [1, 2, 3]>(
            BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = uint64(64)))];
        tensor<fp16, [1]> bias = const()[val = tensor<fp16, [1]>([-0x1.8p-1])];
        tensor<fp16, [1, 1, FRAMES]> y = conv(bias = bias, pad_type = string("valid"), weight = taps, x = wide);
    } -> (y);
"""


def function(name="main", frames=4, attributes=""):
    return FUNCTION.replace("NAME", name).replace("FRAMES", str(frames)).replace("ATTRIBUTES", attributes)


def compiled(folder, *functions):
    path = folder / "filter.mlmodelc"
    (path / "weights").mkdir(parents=True, exist_ok=True)
    (path / "model.mil").write_text(f"program(1.3)\n{{{''.join(functions or [function()])}}}")
    records = struct.pack("<II56x", 1, 2), struct.pack("<IIQQ40x", 0xDEADBEEF, 1, TAPS.nbytes, 128)
    (path / "weights" / "weight.bin").write_bytes(b"".join([*records, TAPS.tobytes()]))
    return path


def filtered(signal):
    rows = [np.correlate(np.pad(row, (2, 0)), taps.astype(np.float32)) for row, taps in zip(signal[0], TAPS[0])]
    return sum(rows) - 0.75
