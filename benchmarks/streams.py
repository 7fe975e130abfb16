"""Times one step of a stream against ONNX Runtime, OpenVINO and tract, on one thread.

Usage: python benchmarks/streams.py [--json] [--seconds S] [MODEL...]     (needs `pip install '.[benchmark]'`)

A peer that cannot stream a whole-sequence model recomputes its receptive field for each hop. The floor is the longer of
the step's multiply-adds at the core's peak rate, and its weights at the rate of the cache that holds them.
"""

from workloads import WORKLOADS  # isort: skip (it makes `networks` importable, so it comes first)

from measuring import comparison, microseconds, parser_for, print_comparisons
from networks import stream_report
from peers import PEERS, peer_steps


def measure(workload, seconds):
    workload.check()
    report = stream_report(workload.program)
    frames = workload.peer_frames()
    steps, left_out = peer_steps(PEERS, workload, workload.feeds(frames))
    with workload.running_stream() as stream:
        times = microseconds({"Ringlet": stream.step, **steps}, seconds)
    return {"Hop": workload.hop, "Frames per peer call": frames}, comparison(times, left_out, report)


def main():
    arguments = parser_for(__doc__, WORKLOADS, seconds=0.6).parse_args()
    rows = [(name, *measure(WORKLOADS[name], arguments.seconds)) for name in arguments.models or WORKLOADS]
    print_comparisons(rows, PEERS, arguments.json)


if __name__ == "__main__":
    main()
