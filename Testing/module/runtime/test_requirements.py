"""The first Apply, with the real pip and small wheels under the real names."""

import functools
import http.server
import importlib.metadata
import os
import shutil
import socket
import sys
import threading
from types import SimpleNamespace

import installers
import pytest
from runtime import wait_until
from wheels import write_wheel

from ConformalSegApp.runtime import builds
from ConformalSegLib.errors import Cancelled, InputError

TORCH = {"torch/__init__.py": "raise OSError('libtorch is cut short')"}


@pytest.fixture
def requirements(widget, wheels, tmp_path, monkeypatch):
    """In a Slicer that has none of the packages, no GPU, and a user who accepts."""
    from ConformalSegApp.runtime import requirements
    from ConformalSegApp.runtime.worker import worker

    worker().stop()
    monkeypatch.setattr(requirements, "REQUIREMENTS", {name: f"{name}>=99" for name in requirements.REQUIREMENTS})
    monkeypatch.setattr(installers, "user", SimpleNamespace(accepts=True, saw=[]))
    monkeypatch.setattr(builds, "PYTORCH_WHEELS", str(tmp_path / "pytorch"))
    monkeypatch.setenv("PATH", os.path.dirname(shutil.which("PythonSlicer")))
    monkeypatch.setenv("PIP_RETRIES", "0")
    for name in ("safetensors", "tqdm"):
        write_wheel(wheels, name, "99", {})
    yield requirements
    worker().stop()
    shutil.rmtree(requirements.packages_folder().parent, ignore_errors=True)


@pytest.fixture
def question(requirements, tmp_path, monkeypatch):
    """What the user is asked on a system, whose nvidia-smi runs a line of shell."""

    def ask(system, nvidia_smi=None):
        monkeypatch.setattr(requirements, "sys", SimpleNamespace(platform=system))
        if nvidia_smi:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi}\n")
            (tmp_path / "nvidia-smi").chmod(0o755)
            monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        installers.user.accepts = False
        with pytest.raises(Cancelled, match="needs torch"):
            requirements.ensure()
        return installers.user.saw[-1]

    return ask


def versions(path):
    return {each.name: each.version for each in importlib.metadata.distributions(path=path)}


@pytest.mark.parametrize(
    ("system", "nvidia_smi", "offer", "size"),
    [
        ("linux", None, "2.13.0 for the CPU", "200 MB from PyPI and pytorch.org"),
        ("linux", "echo 'cannot reach the driver'; exit 9", "2.13.0 for the CPU", "200 MB"),
        ("linux", "echo '6.1, 580.65.06'; echo '8.6, 580.65.06'", "2.13.0 for your NVIDIA GPU", "2.7 GB from PyPI."),
        ("win32", None, "2.12.1 for the CPU", "140 MB from PyPI."),
        ("win32", "echo '12.0, 591.44'", "2.12.1 for your NVIDIA GPU", "1.9 GB from PyPI and pytorch.org"),
        ("darwin", None, "2.2.2 for the CPU", "210 MB from PyPI."),
    ],
)
def test_the_question_says_what_is_downloaded_and_how_large_it_is(question, system, nvidia_smi, offer, size):
    text = question(system, nvidia_smi)
    assert f"PyTorch {offer}, safetensors, tqdm" in text
    assert f"about {size}" in text
    assert "will not be used" not in text


@pytest.mark.parametrize("gpu", ["6.1, 580.65.06", "8.6, 550.54.14", "[N/A], 580.65.06"])
def test_a_gpu_that_is_too_old_gets_the_cpu_build_and_is_told_so(question, gpu):
    text = question("linux", f"echo '{gpu}'")
    assert "for the CPU" in text
    assert "Your NVIDIA GPU will not be used" in text


def test_only_the_worker_sees_what_is_installed(requirements, ui, apply, volume, wheels, tmp_path):
    write_wheel(tmp_path / "pytorch/cpu/torch", "torch", "2.13.0+cpu", TORCH, requires=["pydicom<2"])
    write_wheel(wheels, "pydicom", "1.0", {})  # Slicer has a later one
    write_wheel(wheels, "torch", "2.13.0", {})  # the CUDA build
    folder, slicers = requirements.packages_folder(), versions(sys.path)

    assert apply(volume) is None
    assert versions([str(folder)]) == {"torch": "2.13.0+cpu", "safetensors": "99", "tqdm": "99", "pydicom": "1.0"}
    assert versions(sys.path) == slicers
    assert list(folder.parent.iterdir()) == [folder]
    assert "PyTorch could not be loaded (libtorch is cut short)" in ui.errorLabel.text
    assert f"delete {folder}" in ui.errorLabel.text

    requirements.ensure(for_training=True)
    assert len(installers.user.saw) == 1


def test_tqdm_alone_is_asked_for_only_by_training_and_a_new_worker_gets_it(requirements, widget):
    requirements.REQUIREMENTS.update(torch="torch", safetensors="safetensors")
    (requirements.packages_folder() / "left over").mkdir(parents=True)
    requirements.ensure()
    assert not installers.user.saw
    widget.enter()
    wait_until(lambda: requirements.worker().pid)

    requirements.ensure(for_training=True)
    assert "download tqdm," in installers.user.saw[0]
    assert not requirements.missing(for_training=True)
    assert requirements.worker().pid is None


def failure(requirements):
    with pytest.raises(InputError, match="Nothing was installed") as raised:
        requirements.ensure()
    assert not list(requirements.packages_folder().parent.iterdir())
    return str(raised.value)


def test_a_release_that_does_not_exist_is_named_and_no_retry_is_advised(requirements):
    message = failure(requirements)
    assert "No matching distribution found for torch==2.13.0+cpu" in message
    assert "another try would end the same way" in message


def test_a_damaged_download_is_named(requirements, wheels):
    (wheels / "torch-2.13.0+cpu-py3-none-any.whl").write_text("<html>Blocked</html>")
    assert "is invalid" in failure(requirements)


def test_no_connection_is_not_taken_for_a_missing_release(requirements, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(builds, "PYTORCH_WHEELS", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        message = failure(requirements)
    assert "Connection refused" in message
    assert "Check the internet connection" in message


@pytest.mark.parametrize("blocked", ["/", ".whl"])
def test_a_firewall_that_refuses_the_page_or_the_file_is_named(requirements, tmp_path, monkeypatch, blocked):
    class Firewall(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            return self.send_error(403) if self.path.endswith(blocked) else super().send_head()

    write_wheel(tmp_path / "cpu/torch", "torch", "2.13.0+cpu", TORCH)
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Firewall, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(builds, "PYTORCH_WHEELS", f"http://127.0.0.1:{server.server_port}")
        message = failure(requirements)
        server.shutdown()
    assert "403" in message
    assert "proxy or a firewall" in message


def test_a_full_disk_is_named(requirements, wheels, tmp_path, monkeypatch):
    write_wheel(wheels, "torch", "2.13.0+cpu", TORCH)
    monkeypatch.setenv("PIP_REPORT", "/dev/full")
    message = failure(requirements)
    assert "No space left on device" in message
    assert "Free some space" in message


def test_a_pip_that_cannot_run_gives_its_exit_code(requirements, tmp_path, monkeypatch):
    (tmp_path / "pip.py").write_text("raise SystemExit(7)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "pip ended with exit code 7" in failure(requirements)
