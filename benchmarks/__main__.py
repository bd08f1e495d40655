"""Measures orchestrator beside its peers, and prints Markdown. It needs Linux, for /proc."""

import argparse
import contextlib
import json
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks.harness import machine, report, rounds
from benchmarks.harness.environments import Environments, default_folder
from benchmarks.harness.stage import Stage
from benchmarks.harness.workload import Workload
from benchmarks.workloads import WORKLOADS
from deploy.servers import Postgres, ServerError


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    workloads = [workload.name for workload in WORKLOADS]
    contestants = sorted({entry.contestant for each in WORKLOADS for entry in each.entries})
    for flag, names in (("workloads", workloads), ("contestants", contestants)):
        parser.add_argument(
            f"-{flag[0]}",
            f"--{flag}",
            nargs="+",
            choices=names,
            default=names,
            metavar="NAME",
            help=f"only these, of: {', '.join(names)}",
        )
    add = parser.add_argument
    add("-r", "--rounds", type=int, default=5, help="5 by default; slow entries get fewer")
    add("--uncapped", action="store_true", help="give slow entries every round too")
    add("--json", type=Path, metavar="FILE", help="also write every sample there")
    add("--peers", type=Path, default=default_folder(), help="their folder: %(default)s")
    options = parser.parse_args(arguments)
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    if not chosen(options):
        parser.error("none of those contestants takes part in those workloads")
    return options


def chosen(options: argparse.Namespace) -> list[Workload]:
    return [
        replace(workload, entries=entries)
        for workload in WORKLOADS
        if workload.name in options.workloads
        and (entries := [e for e in workload.entries if e.contestant in options.contestants])
    ]


def main(options: argparse.Namespace) -> None:
    began = time.monotonic()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)  # some open a thousand sockets
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="orchestrator-bench-"))
        postgres = Postgres("bench", detached=True, fsync=True)
        stack.callback(postgres.remove)
        stage = Stage(postgres, Environments(options.peers.resolve()), Path(folder))
        facts = machine.describe(stage)

        print("Each figure is a median, with the least and the greatest sample in brackets.\n")
        results = []
        for workload in chosen(options):
            outcomes = rounds.measure(stage, workload, options.rounds, capped=not options.uncapped)
            results.append((workload, outcomes))
            print(report.workload_section(workload, outcomes), flush=True)
            facts |= stage.environments.versions
            if options.json:  # each time, so that an interrupted run keeps what it has
                raw = {w.name: {k: asdict(v) for k, v in found.items()} for w, found in results}
                options.json.write_text(json.dumps({"machine": facts, "workloads": raw}, indent=1))

    print(report.targets_section(results))
    print(report.machine_section(facts | {"Time": f"{time.monotonic() - began:.0f} s"}))


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that these, too, stop the servers
        signal.signal(number, signal.default_int_handler)
    try:
        main(parse(sys.argv[1:]))
    except ServerError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
