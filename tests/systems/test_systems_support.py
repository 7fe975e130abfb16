"""A system that Ringlet, or a part of it, does not run on is told so."""

import platform
import sys

import pytest
from networks import Network

import ringlet
from ringlet import sparsr
from ringlet.native import systems, targets


@pytest.mark.parametrize("target", ["native", "arm32"])
@pytest.mark.parametrize(
    ("owner", "name", "value", "found"),
    [
        (sys, "platform", "freebsd14", "freebsd14 on"),
        (platform, "machine", lambda: "riscv64", "linux on riscv64"),
        (sys, "maxsize", 2**31 - 1, "a 32-bit system"),
    ],
)
def test_an_unsupported_system_is_named(monkeypatch, tmp_path, target, owner, name, value, found):
    net = Network()
    model = net.model(y=net.Relu(net.input("x", [4])))
    monkeypatch.setenv("RINGLET_CACHE", str(tmp_path))
    monkeypatch.setattr(targets, "native", targets.native.__wrapped__)
    monkeypatch.setattr(owner, name, value)
    with pytest.raises(ringlet.RingletError, match=f"^Ringlet needs 64-bit Linux, Windows or macOS .* this is {found}"):
        ringlet.compile(model, target=target).save(tmp_path / "model.ringlet")


def test_what_needs_linux_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(systems, "native", lambda: systems.MACOS)
    for use in (lambda: sparsr.write_sdk(tmp_path), lambda: ringlet.oaax.operation(tmp_path, tmp_path)):
        with pytest.raises(ringlet.RingletError, match="needs Linux with glibc, and this is macos"):
            use()


def test_the_default_system_is_one_that_has_the_processor(monkeypatch):
    monkeypatch.setattr(systems, "native", lambda: systems.MACOS)
    assert (systems.named(None, "aarch64"), systems.named(None, "arm")) == (systems.MACOS, systems.LINUX)
    with pytest.raises(ringlet.RingletError, match="windows needs a 64-bit processor"):
        systems.named("windows", "arm")
