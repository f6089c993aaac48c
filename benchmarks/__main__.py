"""Runs the benchmarks. Each module that `NAMES` lists has a function `run`."""

import argparse
import importlib
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import report
from benchmarks.bench import PUBLIC_DATA, Bench, Benchmark, Comparison, LacksInput

NAMES = (
    "fanout",
    "pipeline",
    "home_reads",
    "first_pages",
    "busy_reads",
    "feeds",
    "freshness",
    "streams",
    "webhook",
    "heavy_reader",
    "rebuild",
    "search",
    "search_quality",
    "trends",
    "trends_quality",
    "commands",
    "ingest",
    "firehose",
    "for_you",
    "for_you_shares",
    "for_you_ciao",
    "for_you_pages",
    "suggestions",
    "viral",
    "capacity",
    "scale",
)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description="Measure Feedloom beside its peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; else all")
    parser.add_argument("--repeats", type=int, default=3, help="figures are medians of this many")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the workloads' sizes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--inputs", type=Path, help="keep prepared inputs here, and reuse them")
    parser.add_argument("--public-data", type=Path, default=PUBLIC_DATA, help="real posts")
    parser.add_argument("--baseline", type=Path, help="a checkout or environment that has 0.1.0")
    parser.add_argument("--out", type=Path, default=Path("bench-results"), help="JSON and plot")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"there is no benchmark {unknown.pop()!r}: choose from {', '.join(NAMES)}")
    if arguments.repeats < 1 or arguments.scale <= 0:
        parser.error("--repeats and --scale must be above 0")
    return arguments


def main() -> None:
    arguments = _arguments()
    comparisons: list[Comparison] = []
    with ExitStack() as stack:
        inputs = arguments.inputs or Path(stack.enter_context(TemporaryDirectory(prefix="bench-")))
        for directory in (inputs, arguments.out):
            directory.mkdir(parents=True, exist_ok=True)
        bench = Bench(
            inputs.absolute(),
            arguments.repeats,
            arguments.scale,
            arguments.seed,
            arguments.public_data,
            arguments.baseline,
        )
        for name in arguments.names or NAMES:
            print(name, file=sys.stderr, flush=True)
            run: Benchmark = importlib.import_module(f"benchmarks.{name}").run
            try:
                comparisons += run(bench)
            except LacksInput as lack:
                bench.say(f"skipped: {lack}")
            report.write_json(arguments.out / "results.json", bench, comparisons)
    report.write_plot(arguments.out / "results.png", comparisons)
    report.print_table(comparisons)


if __name__ == "__main__":
    main()
