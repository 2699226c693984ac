"""A large batch with some corrupt files: killed twice, and on two Dask workers of which one is killed.

The argument is the number of cases. The tests run the same checks on a few.
"""

import contextlib
import csv
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from ConformalSegLib.io.images import write_image
from ConformalSegLib.phantom import make_phantom

CORRUPT_EVERY = 10


def make_cases(folder, count):
    (scans := folder / "scans").mkdir()
    for number in range(count):
        path = scans / f"{number:04d}.nii"
        scan, _ = make_phantom(10_000 + number, (18, 80, 76), (9.5, 3.3, 3.3))
        write_image(path, scan.voxels, scan.grid)
        if number % CORRUPT_EVERY == 3:
            path.write_bytes(path.read_bytes()[:5000])
    return scans


def start_batch(scans, out, *options):
    command = [sys.executable, "-m", "ConformalSegLib", "batch", scans, "--out", out, "--model", "phantom", *options]
    return psutil.Popen([*map(str, command), "--device", "cpu"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def wait_for(out, results, process, memory=None):
    """Until so many results exist, or the process has ended."""
    deadline = time.monotonic() + 1800
    while process.poll() is None and len(list(out.glob("*/result.json"))) < results:
        assert time.monotonic() < deadline
        if memory is not None:
            memory.append(process.memory_info().rss / 1e6)
        time.sleep(0.05 if results < 100 else 0.5)


def rows_of(out):
    return list(csv.DictReader((out / "results.csv").read_text().splitlines()))


def killed_twice(scans, out):
    count = len(list(scans.iterdir()))
    for share in (0.1, 0.2):
        process = start_batch(scans, out)
        wait_for(out, share * count, process)
        assert process.poll() is None
        process.kill()
        process.wait()
    kept = {path: path.stat().st_mtime_ns for path in out.glob("*/result.json")}
    process, memory, start = start_batch(scans, out), [], time.monotonic()
    wait_for(out, 0.3 * count, process)
    wait_for(out, math.ceil(0.85 * count), process, memory)
    assert process.wait() == 1

    rows = rows_of(out)
    assert [row["patient"] for row in rows] == [f"{number:04d}" for number in range(count)]
    assert all((row["status"] == "failed") == (number % CORRUPT_EVERY == 3) for number, row in enumerate(rows))
    good = [out / row["folder"] for row in rows if row["status"] != "failed"]
    assert sorted(path for path in out.iterdir() if path.is_dir()) == good
    for folder in good:
        listed = json.loads((folder / "result.json").read_text())["files"]
        assert {path.name for path in folder.iterdir()} - {".unfinished.json"} == {*listed, "result.json"}
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in kept.items())
    third = max(len(memory) // 3, 1)
    return {
        "good cases": len(good),
        "seconds a case": (time.monotonic() - start) / (len(good) - len(kept)),
        "MB early and late": [max(each, default=0) for each in (memory[:third], memory[-third:])],
    }


@contextlib.contextmanager
def dask(folder, *arguments):
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "dask", *arguments, *loopback, "--scheduler-file", str(folder / "scheduler.json")]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def on_dask(scans, folder):
    if not (folder / "out").exists():
        assert start_batch(scans, folder / "out").wait() == 1
    worker = ("worker", "--no-nanny", "--nthreads", "1", "--local-directory", str(folder))
    with dask(folder, "scheduler", "--port", "0"), dask(folder, *worker) as doomed, dask(folder, *worker):
        from distributed import Client

        with Client(scheduler_file=folder / "scheduler.json", timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        process = start_batch(scans, folder / "dask", "--scheduler", address)
        wait_for(folder / "dask", len(list(scans.iterdir())) / 4, process)
        assert process.poll() is None
        doomed.kill()
        assert process.wait(1800) == 1
    assert rows_of(folder / "dask") == rows_of(folder / "out")
    for path in folder.glob("out/*/*.nii.gz"):
        assert path.read_bytes() == (folder / "dask" / path.relative_to(folder / "out")).read_bytes()
    return {"equal rows": len(rows_of(folder / "dask"))}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        cases = make_cases(Path(temporary), int(sys.argv[1]))
        print(killed_twice(cases, Path(temporary, "out")), flush=True)
        print(on_dask(cases, Path(temporary)))
