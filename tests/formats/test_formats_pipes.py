import io
import select
import subprocess
import sys

import numpy as np
import pytest

from ringlet import RingletError
from ringlet.formats import Input, open_recording

COPY = """
from ringlet.formats import *
blocks = open_recording("-", Input("x", "float32", [2, None], 1), print, ReadOptions(raw_format="int16")).blocks
write_results("-", ({"y": block} for block in blocks), {"y": Output(1)}, print)
"""


def test_a_live_pipe_answers_each_frame_and_ends_quietly():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    data = np.array([16384, -8192, 4096, -32768], "<i2").tobytes()
    with subprocess.Popen([sys.executable, "-c", COPY], bufsize=0, **pipes) as process:
        for sent, expected in (data[:5], [0.5, -0.25]), (data[5:], [0.125, -1]):
            process.stdin.write(sent)
            assert select.select([process.stdout], [], [], 30)[0]
            assert np.frombuffer(process.stdout.read(8), "<f4").tolist() == expected
        process.stdout.close()
        process.stdin.write(data)
        assert process.wait(30) == 0
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "before any sample"),
        (bytes(6), "2 byte"),
        (b"RIFF\0\0\0\0WAVE", "file header"),
        (np.int16([5, -3]).tobytes(), "nan.*--raw-format int16"),
        (np.int16([5, -900]).tobytes(), r"e\+3.*--raw-format int16"),
    ],
)
def test_bad_standard_input(monkeypatch, data, message):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    with pytest.raises(RingletError, match=message):
        list(open_recording("-", Input("x", "float32", [None], 0), pytest.fail).blocks)
