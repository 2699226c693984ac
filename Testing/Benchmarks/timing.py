"""Clocks and table rows for the speed benchmarks."""

import statistics
import subprocess
import sys
import time

ROUNDS = 5


def timed(action):
    def seconds():
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return seconds


def medians(*timers, rounds=ROUNDS):
    """After one warm-up each, the timers take turns, so that a busy moment falls on all alike."""
    for timer in timers:
        timer()
    return [
        statistics.median(each) for each in zip(*([timer() for timer in timers] for _ in range(rounds)), strict=True)
    ]


def whole_process(*command):
    """Seconds, and the peak memory in GB of its largest process."""
    start = time.perf_counter()
    report = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True)"
    report += "; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    peak_kb = int(subprocess.check_output([sys.executable, "-c", report, *map(str, command)]))
    return time.perf_counter() - start, peak_kb / 1e6


def conformalseg(*arguments):
    return whole_process(sys.executable, "-m", "ConformalSegLib", *arguments, "--device", "cpu")


def table(*titles):
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def row(*cells, width=5):
    print(f"| {' | '.join([*cells, *[''] * (width - len(cells))])} |", flush=True)
