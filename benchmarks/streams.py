"""Times one step of a stream against ONNX Runtime, OpenVINO and tract, on one thread.

Usage: python benchmarks/streams.py [--json] [--paced] [--seconds S] [MODEL...]     (needs `pip install '.[benchmark]'`)

A peer that cannot stream a whole-sequence model recomputes its receptive field for each hop. The floor is the longer of
the step's multiply-adds at the core's peak rate, and its weights at the rate of the cache that holds them.
Ringlet's time includes copying in a new hop, which the peers are spared.
"""

from workloads import WORKLOADS  # isort: skip (it makes `networks` importable, so it comes first)

from measuring import comparison, microseconds, paced_microseconds, parser_for, print_comparisons
from networks import stream_report
from peers import PEERS, peer_steps


def measure(workload, seconds, timer):
    workload.check()
    report = stream_report(workload.program)
    frames = workload.peer_frames()
    steps, left_out = peer_steps(PEERS, workload, workload.feeds(frames))
    with workload.running_stream() as stream:
        times = timer({"Ringlet": workload.stepper(stream), **steps}, seconds)
    return {"Hop": workload.hop, "Frames per peer call": frames}, comparison(times, left_out, report)


def main():
    parser = parser_for(__doc__, WORKLOADS, seconds=0.6)
    parser.add_argument("--paced", action="store_true", help="Wait 10 ms and empty the caches before each step.")
    arguments = parser.parse_args()
    timer = paced_microseconds if arguments.paced else microseconds
    rows = [(name, *measure(WORKLOADS[name], arguments.seconds, timer)) for name in arguments.models or WORKLOADS]
    print_comparisons(rows, PEERS, arguments.json)


if __name__ == "__main__":
    main()
