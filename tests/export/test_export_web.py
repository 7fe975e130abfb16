"""The npm package in Node, and its page in headless Chromium."""

import base64
import functools
import http.server
import json
import shutil
import subprocess
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from api.stream_cases import CAUSAL, STATEFUL
from export.export_models import STREAMS, UNEVEN, every_kind_of_vector_code, sizes_that_vary
from export.export_testing import HERE, export, export_case, mixed_script
from networks import Network, assert_close, reference
from playwright.sync_api import expect, sync_playwright

from ringlet.runtime.types import Role

pytestmark = pytest.mark.slow
SPEECH = HERE.parents[1] / "examples" / "speech.wav"
HOSTILE_NAME = '</script><img src=x onerror="document.title=1">${x}`\u2028'
ARRAYS = {"float32": "Float32Array", "int32": "Int32Array", "int64": "BigInt64Array", "uint8": "Uint8Array"}


def node(script, exported, data=""):
    command = ["node", "--expose-gc", HERE / script, exported.folder]
    result = subprocess.run(command, input=data, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr[:3000]
    return result.stdout


def answers_of(exported, script):
    """Flat arrays by name, for each call."""
    types = {each.name: each.dtype for each in exported.with_role(Role.OUTPUT)}

    def encoded(inputs):
        return {
            name: [ARRAYS[each.dtype.name], base64.b64encode(each.tobytes()).decode(), each.shape]
            for name, each in inputs.items()
        }

    answers = json.loads(
        node("session.mjs", exported, json.dumps([(letter, encoded(each)) for letter, each in script]))
    )
    return [
        {name: np.frombuffer(base64.b64decode(text), types[name]) for name, text in each.items()} for each in answers
    ]


@pytest.mark.parametrize("name", ["stateful", "reflected", "uneven"])
def test_a_stream_equals_the_reference(name):
    case, exported = STREAMS[name], export_case(STREAMS[name], "wasm")
    hop = exported.arguments[0].shape[exported.arguments[0].time_axis]
    inputs = case.inputs(length := 40 * hop + 1)
    answers = answers_of(exported, mixed_script(case, hop, inputs, length))[3:]
    got = {}
    for output in exported.with_role(Role.OUTPUT):
        pieces = [
            each[output.name].reshape(output.with_frames(-1)) for each in answers if len(each.get(output.name, ()))
        ]
        got[output.name] = np.concatenate(pieces, case.axes[output.name])
    assert_close(got, case.expected(inputs))


def test_every_kind_of_vector_code_equals_the_reference():
    model, inputs = every_kind_of_vector_code()
    (answer,) = answers_of(export(model, "wasm"), [("c", inputs)])
    assert_close(answer, {name: each.ravel() for name, each in reference(model, inputs).items()})


def test_sizes_that_vary():
    model, shapes, calls = sizes_that_vary()
    answers = answers_of(export(model, "wasm", shapes=shapes), [("c", inputs) for inputs in calls])
    for answer, inputs in zip(answers, calls, strict=True):
        assert_close(answer, {name: each.ravel() for name, each in reference(model, inputs).items()})


def test_wrong_calls_are_refused():
    node("misuse.mjs", export_case(STATEFUL, "wasm"))


def test_the_worklet_gives_the_streams_results_and_allocates_nothing():
    node("audio_thread.mjs", export_case(CAUSAL, "wasm"))


def test_a_package_is_its_weights_and_at_most_150_kb():
    exported = export_case(UNEVEN, "wasm")
    weights = sum(len(each.raw_data) for each in UNEVEN.model.graph.initializer)
    assert sum(path.stat().st_size for path in exported.folder.iterdir()) < weights + 150_000


@functools.cache
def loudness():
    """The level of each hop, times a control, under a name that must stay text."""
    net = Network()
    level = net.Mul(net.ReduceMax(net.Abs(net.input("audio", [1, 512])), [1]), net.input("gain", [1]))
    model = net.model(**{HOSTILE_NAME: level, "__proto__": net.Neg(level)})
    return export(model, "wasm", rate=16000, time={"audio": 1}, hop=512, states={})


@contextmanager
def opened_page(exported, *flags):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=exported.folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        microphone = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={SPEECH}"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*microphone, *flags])
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        try:
            yield page
        finally:
            browser.close()
            server.shutdown()
        assert not errors


def await_status(page, text):
    expect(page.locator("#status")).to_contain_text(text, timeout=60_000)


def await_level(page, least):
    """The readout starts with the latest value."""
    page.wait_for_function(f"parseFloat(document.querySelectorAll('output')[1]?.textContent) > {least}", timeout=60_000)


def test_the_page_draws_what_the_microphone_hears():
    with opened_page(loudness(), "--use-fake-ui-for-media-stream") as page:
        await_status(page, "Start the microphone")
        page.get_by_label("gain").fill("1000")
        page.click("#microphone")
        await_status(page, "Listening")
        await_level(page, 50)
        assert page.locator("figcaption span").evaluate_all("all => all.map(each => each.textContent)") == [
            *("Sound", HOSTILE_NAME, "__proto__")
        ]
        assert page.title() == "model" and not page.locator("img").count()
        page.click("#stop")
        await_status(page, "Start the microphone")


def test_a_denied_microphone_and_a_bad_file_get_messages_and_a_good_file_plays(tmp_path):
    (tmp_path / "notes.wav").write_text("no sound")
    with opened_page(loudness(), "--use-fake-ui-for-media-stream=deny") as page:
        page.click("#microphone")
        await_status(page, "The microphone was denied")
        page.set_input_files("#file", tmp_path / "notes.wav")
        await_status(page, "notes.wav is not audio")
        page.set_input_files("#file", SPEECH)
        await_level(page, 0.05)
        await_status(page, "speech.wav has ended")


def test_the_page_says_when_a_model_does_not_take_sound():
    with opened_page(export_case(UNEVEN, "wasm")) as page:
        await_status(page, '"x" takes frames of 9 float32')
