"""Makes the pickled calls on standard input, with the sanitizers loaded. Usage: RUNTIME PROGRAM

A dict of inputs is one `run`. A list is a stream: it pushes each dict, and then flushes. Now and then the stream is
handed over to another. A refusal gives its message.
"""

import pickle
import sys

import ringlet
from ringlet.runtime import library


def outcome(program, call):
    if isinstance(call, dict):
        return program.run(call)
    stream, other, pieces = program.stream(), program.stream(), []
    for number, inputs in enumerate(call):
        if number % 16 == 1:  # seldom enough for every ring to wrap
            other.restore(stream.save())
            stream, other = other, stream
        pieces.append(stream.push(inputs))
    return [*pieces, stream.flush()]


def main():
    library.library_path = lambda _: sys.argv[1]
    program, outcomes = ringlet.load(sys.argv[2]), []
    for call in pickle.load(sys.stdin.buffer):
        try:
            outcomes.append(outcome(program, call))
        except ringlet.RingletError as refusal:
            outcomes.append(str(refusal))
    pickle.dump(outcomes, sys.stdout.buffer)


if __name__ == "__main__":
    main()
