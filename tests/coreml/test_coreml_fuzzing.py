"""A mutated model is lowered or refused, and never raises anything but RingletError."""

import os
import random
import re
from contextlib import suppress

import pytest
from coreml_mutations import faults
from coreml_packages import as_compiled, built, tools
from coreml_text import RANGED, compiled, function
from test_coreml_operators import X, all_cases  # noqa: F401 (a fixture)
from test_coreml_programs import PROGRAMS

from ringlet import RingletError
from ringlet.compiler.coreml_source import CoreMlSource
from ringlet.compiler.interface import Interface
from ringlet.compiler.settings import input_tensors, settle
from ringlet.frontend import work
from ringlet.frontend.coreml.lowering import OPERATORS
from ringlet.frontend.coreml.package import Package
from ringlet.options import checked_options

pytestmark = pytest.mark.slow
TRIALS = int(os.environ.get("RINGLET_TEST_TRIALS", "120"))
NUMBERS = [0, 1, 2, 3, -1, -7, 255, 2**31 - 1, 2**40, -(2**63)]


def lowers(path):
    with suppress(RingletError):
        package = Package(path)
        for name in package.program.functions:
            interface = Interface(CoreMlSource(package, name), checked_options())
            interface.source.external_digests()
            if interface.source.states:
                settings = settle(interface)
                given = input_tensors(interface, settings, settings.windows)
            else:
                given = {own: interface.tensor(own, shape) for own, shape in interface.required_shapes().items()}
            interface.graph(given, interface.outputs)
        return True
    return False


def with_other_bytes(data, chance):
    at = chance.randrange(len(data))
    return data[:at] + chance.randbytes(chance.randrange(3)) + data[at + chance.choice([0, 1, 1, 1, 8, len(data)]) :]


def with_other_token(data, chance):
    tokens = re.split(r"(-?\w+)", data.decode())
    at = chance.randrange(1, len(tokens), 2)
    if re.fullmatch(r"-?\d+", tokens[at]):
        tokens[at] = str(chance.choice([*NUMBERS, "?", "0x1p+3", "nan"]))
    else:
        tokens[at] = chance.choice(list(OPERATORS) if tokens[at] in OPERATORS else tokens[1::2])
    return "".join(tokens).encode()


def with_other_field(data, chance):
    model = tools().proto.Model_pb2.Model.FromString(data)
    messages = [model.mlProgram, model.description]
    for message in messages:
        for field, value in message.ListFields():
            if field.message_type:
                items = [value[key] for key in sorted(value)] if hasattr(value, "keys") else value
                items = [items] if hasattr(items, "ListFields") else items
                messages += [item for item in items if hasattr(item, "ListFields")]
    message = chance.choice([message for message in messages if message.ListFields()])
    field, value = chance.choice(message.ListFields())
    with suppress(ValueError, TypeError, KeyError):
        if isinstance(value, int | str) and chance.random() < 0.8:
            setattr(message, field.name, chance.choice(NUMBERS if isinstance(value, int) else list(OPERATORS)))
        elif not field.message_type and hasattr(value, "append"):
            value[chance.randrange(len(value))] = chance.choice(NUMBERS)
        else:
            message.ClearField(field.name)
    return model.SerializeToString(deterministic=True)


def fuzz(path, name, *mutations):
    sound, chance, accepted = (path / name).read_bytes(), random.Random(0), 0
    assert lowers(path)
    for _ in range(TRIALS):
        (path / name).write_bytes(chance.choice(mutations)(sound, chance))
        accepted += lowers(path)
    (path / name).write_bytes(sound)
    assert 0 < accepted < TRIALS


def test_a_compiled_model_with_states(tmp_path):
    path = compiled(tmp_path, function(frames="?", attributes=RANGED))
    (path / "metadata.json").write_text('[{"inputSchema": [{"name": "x"}], "functions": [{"name": "main"}]}]')
    for name in ("model.mil", "metadata.json"):
        fuzz(path, name, with_other_token, with_other_token, with_other_bytes)
    fuzz(path, "weights/weight.bin", with_other_bytes)


def test_a_package_with_loops_and_branches(tmp_path):
    path = built(tmp_path / "m.mlpackage", lambda mb, x: [body(mb, x) for body, _ in PROGRAMS.values()], {"x": X})
    fuzz(as_compiled(path), "model.mil", with_other_token)
    fuzz(path, "Data/com.apple.CoreML/model.mlmodel", with_other_field, with_other_field, with_other_bytes)
    fuzz(path, "Manifest.json", with_other_token, with_other_bytes)


def assert_only_refusals(source):
    for fault, statement, misfit in faults(source.network):
        raise AssertionError(f"{statement} with {misfit!r}") from fault


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_argument_of_each_operator(all_cases):  # noqa: F811
    assert_only_refusals(all_cases[0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_part_of_loops_and_branches(tmp_path, monkeypatch):
    monkeypatch.setattr(work, "MAXIMUM_UNROLLED", 20)
    path = built(tmp_path / "m.mlpackage", lambda mb, x: [body(mb, x) for body, _ in PROGRAMS.values()], {"x": X})
    assert_only_refusals(CoreMlSource(Package(path), "main"))
