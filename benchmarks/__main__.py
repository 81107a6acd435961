"""Measures every figure that the docs state, and prints them as one Markdown table."""

import argparse
import importlib
from pathlib import Path

from benchmarks.report import Options
from utils.devices import describe_cpu, usable_cores

NAMES = (
    "worlds",
    "rules",
    "scenery",
    "general",
    "actions",
    "dreaming",
    "browser",
    "playing",
    "endurance",
    "adapting",
    "environments",
    "atari",
    "screen",
    "suite",
    "sizes",
    "search",
    "autopilot",
    "learning",
    "tinyworlds",
    "server",
    "fairness",
    "soak",
    "loading",
    "importing",
    "training",
    "gpu",
    "cuts",
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(NAMES)}")
    parser.add_argument("--clips", type=Path, help="a folder of videos of real games")
    parser.add_argument("--out", type=Path, default=Path("runs/bench"), help="for the pictures")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"there is no benchmark {unknown.pop()}")
    print(f"On {describe_cpu()}, {usable_cores()} cores:\n")
    print("| benchmark | figure | measured | baseline |\n| --- | --- | --- | --- |")
    for name in arguments.names or NAMES:
        measure = importlib.import_module(f"benchmarks.{name}").measure
        for row in measure(Options(arguments.clips, arguments.out)):
            print("|", " | ".join([name, *row]), "|", flush=True)


if __name__ == "__main__":
    main()
