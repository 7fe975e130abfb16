"""A hyperdimensional classifier on packed bits, which gives the same results on the CPU, on Sparsr and on both.

python hyperdimensional.py
"""

import numpy as np

import ringlet

WORDS = 313  # of 32 bits: a vector has 10,016
CLASSES, FEATURES, LEVELS = 5, 21, 8

# A record is the majority of its features, each a value bound to a key. A class is the majority of its examples.
encode = ringlet.fragment("""
    fragment encode(values: u32[N, F, W], keys: u32[F, W]) -> (records: u32[N, W]) {
        records[n, w] = sum(j < 32, u32(2 * sum(f < F, (values[n, f, w] ^ keys[f, w]) >> u32(j) & 1) > F) << u32(j))
    }""")
train = ringlet.fragment(
    """
    fragment train(examples: u32[N, W]) -> (classes: u32[C, W]) {
        E = N // C
        classes[c, w] = sum(j < 32, u32(2 * sum(e < E, examples[c * E + e, w] >> u32(j) & 1) > E) << u32(j))
    }""",
    sizes={"C": CLASSES},
)
compare = ringlet.fragment("""
    fragment compare(records: u32[N, W], classes: u32[C, W]) -> (distances: i32[N, C]) {
        distances[n, c] = sum(w < W, i32(popcount(records[n, w] ^ classes[c, w])))
    }""")
model = ringlet.Model()
model.add(encode, inputs=["known", "keys"], outputs=["examples"], name="encode known")
model.add(encode, inputs=["unknown", "keys"], outputs=["records"], name="encode unknown")
model.add(train, inputs=["examples"], outputs=["classes"])
model.add(compare, inputs=["records", "classes"], outputs=["distances"])


def classify(devices: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Learns from noisy copies of one pattern per class. Gives new copies' distances and their labels."""
    random = np.random.default_rng(0)
    keys, levels = (random.integers(1 << 32, size=(count, WORDS), dtype=np.uint32) for count in (FEATURES, LEVELS))
    patterns = random.integers(LEVELS, size=(CLASSES, FEATURES))
    labels = np.repeat(np.arange(CLASSES), 9)

    def samples() -> np.ndarray:
        noise = random.integers(LEVELS, size=(len(labels), FEATURES))
        return levels[np.where(random.random(noise.shape) < 0.3, noise, patterns[labels])]

    program = ringlet.compile(model, devices=devices)
    return program.run({"known": samples(), "unknown": samples(), "keys": keys})["distances"], labels


if __name__ == "__main__":
    for devices in (["cpu"], ["sparsr"], ["cpu", "sparsr"]):
        distances, labels = classify(devices)
        right = np.count_nonzero(distances.argmin(axis=1) == labels)
        print(f"{' and '.join(devices)}: {right} of {len(labels)} right, with distances that sum to {distances.sum()}")
