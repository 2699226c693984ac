"""Clocks and table rows for the speed benchmarks."""

import os
import statistics
import subprocess
import sys
import time

from ConformalSegLib.basics.starting import share_the_cores

share_the_cores()  # the library's own call would come too late, as the benchmarks import torch straight after this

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


def whole_process(*command, folder=None):
    """Seconds, and the peak memory in GB of its largest process."""
    start, watched = time.perf_counter(), [sys.executable, "-c", PEAK_MEMORY, *map(str, command)]
    peak_kb = int(subprocess.check_output(watched, cwd=folder, env=users_environment()))
    return time.perf_counter() - start, peak_kb / 1e6


def users_environment():
    """Without the setting that our library has made in this process, so that a peer runs as it comes."""
    return {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}


def conformalseg(*arguments, folder=None):
    """In a checkout of another release, `python -m` finds that one."""
    return whole_process(sys.executable, "-m", "ConformalSegLib", *arguments, folder=folder)


def typical_runs(*processes, rounds=3):
    """Each one's run of median length. They take turns."""
    runs = zip(*([process() for process in processes] for _ in range(rounds)), strict=True)
    return [sorted(each)[rounds // 2] for each in runs]


def duration(seconds):
    return f"{1000 * seconds:.0f} ms" if seconds < 0.9995 else f"{seconds:.1f} s"


def table(*titles):
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def row(*cells, width=5):
    print(f"| {' | '.join([*cells, *[''] * (width - len(cells))])} |", flush=True)
