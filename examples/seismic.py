"""Correlates vibroseis traces with the vibrator's sweep as they arrive, which turns each echo into a sharp peak.

python seismic.py
ringlet run seismic.py:model traces=traces.npy sweep=sweep.npy -o response.npy
"""

import numpy as np

import ringlet

RATE = 500  # samples per second

correlate = ringlet.fragment("""
    fragment correlate(traces: f32[G, N], sweep: f32[K]) -> (response: f32[G, N - K + 1]) {
        energy = sum(k < K, sweep[k] * sweep[k])
        response[g, t] = sum(k < K, traces[g, t + k] * sweep[k]) / energy
    }""")
model = ringlet.Model()
model.add(correlate, inputs=["traces", "sweep"], outputs=["response"])


def survey(arrivals: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """A sweep from 10 to 80 Hz, and for each geophone a trace in which its echo is weaker than the noise."""
    time = np.arange(2 * RATE) / RATE
    sweep = np.sin(2 * np.pi * (10 + 17.5 * time) * time)
    traces = np.random.default_rng(0).normal(0, 1, (len(arrivals), 4 * RATE))
    for trace, arrival in zip(traces, arrivals):
        trace[round(arrival * RATE) :][: len(sweep)] += 0.8 * sweep
    return traces, sweep


if __name__ == "__main__":
    traces, sweep = survey([0.4, 0.5, 0.7, 1.0])
    shapes = {"traces": [len(traces), None]}
    program = ringlet.compile(model, shapes=shapes, constants={"sweep": sweep}, time={"traces": 1}, hop=50)
    with program.stream() as stream:
        pieces = [stream.push({"traces": packet}) for packet in np.array_split(traces, 7, axis=1)] + [stream.flush()]
    response = np.concatenate([piece["response"] for piece in pieces], axis=1)
    for geophone, peak in enumerate(response.argmax(axis=1)):
        print(f"geophone {geophone}: an echo at {peak / RATE:.2f} s")
