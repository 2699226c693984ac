"""Clocks and table rows for the speed benchmarks."""

import statistics
import subprocess
import sys
import time

ROUNDS = 5
PEAK_MEMORY = """
import resource, subprocess, sys
run = subprocess.run(sys.argv[1:], capture_output=True, text=True, errors="replace")
if run.returncode:
    sys.exit(run.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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
    peak_kb = int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *map(str, command)]))
    return time.perf_counter() - start, peak_kb / 1e6


def conformalseg(*arguments):
    return whole_process(sys.executable, "-m", "ConformalSegLib", *arguments)


def duration(seconds):
    return f"{1000 * seconds:.0f} ms" if seconds < 0.9995 else f"{seconds:.1f} s"


def table(*titles):
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def row(*cells, width=5):
    print(f"| {' | '.join([*cells, *[''] * (width - len(cells))])} |", flush=True)
