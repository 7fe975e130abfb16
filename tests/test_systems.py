"""A system that Ringlet does not run on is told so, whatever is asked for."""

import platform
import sys

import pytest
from networks import Network

import ringlet
from ringlet.native import targets


@pytest.mark.parametrize("target", ["native", "arm32"])
@pytest.mark.parametrize(
    ("owner", "name", "value", "found"),
    [
        (platform, "system", lambda: "Darwin", "Darwin on"),
        (platform, "system", lambda: "Windows", "Windows on"),
        (platform, "machine", lambda: "riscv64", "Linux on riscv64"),
        (platform, "libc_ver", lambda: ("musl", "1.2"), "Linux without glibc"),
        (sys, "maxsize", 2**31 - 1, "a 32-bit system"),
    ],
)
def test_an_unsupported_system_is_named(monkeypatch, tmp_path, target, owner, name, value, found):
    net = Network()
    model = net.model(y=net.Relu(net.input("x", [4])))
    monkeypatch.setenv("RINGLET_CACHE", str(tmp_path))
    monkeypatch.setattr(targets, "native", targets.native.__wrapped__)
    monkeypatch.setattr(owner, name, value)
    with pytest.raises(ringlet.RingletError, match=f"^Ringlet needs 64-bit Linux .* this is {found}"):
        ringlet.compile(model, target=target).save(tmp_path / "model.ringlet")
