"""Times one step of a stream against ONNX Runtime, OpenVINO and tract, on one thread.

Usage: python benchmarks/streams.py [--json] [--seconds S] [MODEL...]     (needs `pip install '.[benchmark]'`)

A peer that cannot stream a whole-sequence model recomputes its receptive field for each hop. The floor is the longer of
the step's multiply-adds at the core's peak rate, and its weights at the rate of the cache that holds them.
"""

import argparse
import json
import sys
from dataclasses import asdict

from workloads import WORKLOADS  # isort: skip (it makes `networks` importable, so it comes first)

from measuring import markdown, microseconds
from networks import stream_report
from peers import PEERS, NotApplicableError

from ringlet.tools.floors import measure_rates


def measure(workload, seconds):
    workload.check()
    report = stream_report(workload.program)
    frames = workload.window or workload.recomputed or frames_for_a_hop(workload, report["receptive_field"])
    steps, left_out = {}, {}
    for name, peer in PEERS.items():
        try:
            steps[name] = peer(workload, workload.feeds(frames))
        except NotApplicableError:
            continue
        except AssertionError:
            left_out[name] = "its result differs from the reference"
        except Exception as failure:  # the peers' errors share no other base
            left_out[name] = " ".join(str(failure).split())[:120]
    if not steps:
        sys.exit(f"no peer runs the model: {left_out}")
    with workload.running_stream() as stream:
        times = microseconds({"Ringlet": stream.step, **steps}, seconds)
    work, weights = report["multiply_adds"], report["weight_bytes"]
    rates = measure_rates(weights)
    return {
        "hop": workload.hop,
        "peer_frames": frames,
        "microseconds": times,
        "ratio": min(times[name] for name in steps) / times["Ringlet"],
        "multiply_adds": work,
        "weight_bytes": weights,
        **asdict(rates),
        "floor_microseconds": rates.floor(work, weights),
        "left_out": left_out,
    }


def frames_for_a_hop(workload, receptive_field):
    """The first output frame of a hop needs the receptive field, and each further one a stride more."""
    with workload.running_stream() as stream:
        given = max(stream.outputs[name].shape[axis] for name, axis in workload.output_axes.items())
    return receptive_field + workload.hop - workload.hop // given


def row(name, result):
    times = [result["microseconds"].get(each) for each in ("Ringlet", *PEERS)]
    return [
        name,
        result["hop"],
        result["peer_frames"],
        *("-" if time is None else f"{time:,.1f}" for time in times),
        f"{result['ratio']:.1f}×",
        f"{result['floor_microseconds']:,.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"Default: all of {', '.join(WORKLOADS)}.")
    parser.add_argument("--seconds", type=float, default=0.6, help="Time spent on each runtime and model.")
    parser.add_argument("--json", action="store_true", help="Print the results as JSON.")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - WORKLOADS.keys():
        parser.error(f"there is no model {min(unknown)!r}; choose from {', '.join(WORKLOADS)}")
    results = {}
    for name in arguments.models or WORKLOADS:
        print(f"timing {name}", file=sys.stderr)
        results[name] = measure(WORKLOADS[name], arguments.seconds)
    if arguments.json:
        print(json.dumps(results, indent=2))
        return
    peak = max(result["multiply_adds_per_microsecond"] for result in results.values())
    print(f"Microseconds per step. The core's peak is {peak / 1000:.0f} G multiply-adds a second.\n")
    headings = ["Model", "Hop", "Frames per peer call", "Ringlet", *PEERS, "Fastest peer / Ringlet", "Floor"]
    print(markdown(headings, [row(name, result) for name, result in results.items()]), end="\n\n")
    for name, result in results.items():
        for peer, reason in result["left_out"].items():
            print(f"- {peer} does not run {name}: {reason}")


if __name__ == "__main__":
    main()
