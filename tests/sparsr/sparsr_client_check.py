"""Checks the libsparsr_hdc.so whose path is given against NumPy, and prints the host libraries that were mapped."""

import ctypes
import os
import sys
from pathlib import Path

import numpy as np

TOO_DENSE = 3
client, random = ctypes.CDLL(sys.argv[1]), np.random.default_rng(0)


def pointer(array):
    return ctypes.c_void_p(array.ctypes.data)


def draw(count, lanes):
    vectors = np.zeros((count, 128), np.uint32)
    vectors[:, lanes] = random.integers(1 << 32, size=(count, len(lanes)))
    return vectors.view(np.uint8)


def gather(function, members):
    result, pointers = np.zeros(512, np.uint8), (ctypes.c_void_p * len(members))(*map(pointer, members))
    return function(pointers, ctypes.c_size_t(len(members)), pointer(result)), result


def majority(members):
    return np.packbits(2 * np.unpackbits(members, axis=1).sum(axis=0) > len(members))


if status := client.hdc_init():
    sys.exit(f"hdc_init gave {status}")
assert client.hdc_init() == 0

for width in range(49):
    left, right = draw(2, random.choice(128, width, replace=False))
    bound, counts = np.zeros(512, np.uint8), np.zeros(3, np.uint32)
    assert client.hdc_bind(pointer(left), pointer(right), pointer(bound)) == 0
    np.testing.assert_array_equal(bound, left ^ right)
    assert client.hdc_similarity(pointer(left), pointer(right), pointer(counts)) == 0
    np.testing.assert_array_equal(counts, np.unpackbits([left & right, left, right], axis=1).sum(axis=1))

for count in (1, 2, 3, 4, 29, 30, 31, 32, 33, 64, 255, 1000, 8191):
    members = draw(count, lanes := random.choice(128, 48, replace=False))
    np.testing.assert_equal(gather(client.hdc_bundle_majority, members), (0, majority(members)))
    bits = np.zeros((min(count, 255), 128, 32), np.uint8)  # one bit each, so that the union does not fill up
    bits[np.arange(len(bits)), random.choice(lanes, len(bits)), random.integers(32, size=len(bits))] = 1
    members = np.packbits(bits.reshape(-1, 4096), axis=1)
    np.testing.assert_equal(gather(client.hdc_bundle, members), (0, np.bitwise_or.reduce(members)))

# Each member fits a compressed row, and their majority, of 72 lanes, does not.
members = np.zeros((3, 3, 24 * 4), np.uint8) + 255 * (1 - np.eye(3, dtype=np.uint8))[:, :, None]
members = np.pad(members.reshape(3, -1), ((0, 0), (0, 512 - 3 * 24 * 4)))
status, vote = gather(client.hdc_bundle_majority, members)
if os.environ.get("SPARSR_VM_DENSE_STORE") == "fault":
    assert status == TOO_DENSE
else:
    np.testing.assert_equal((status, vote), (0, majority(members)))

mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
print(*(path for path in mapped if path.endswith("libsparsr_host.so")), sep="\n")
