"""Times perceptd beside each peer, in one run on the same cores."""

import argparse

from calls import calls, idle
from comparison import HEADER
from epochs import perceptron, sgd
from solvers import solvers
from wabbit import wabbit
from words import words

PARTS = {part.__name__: part for part in (perceptron, sgd, wabbit, solvers, words, calls)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    names = parser.parse_args().parts
    print(HEADER)
    for name in names or PARTS:
        for comparison in PARTS[name]():
            print(comparison, flush=True)
    print(f"\n{idle()}")


if __name__ == "__main__":
    main()
