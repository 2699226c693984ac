import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import slicer
from runtime import qt, spin, wait_until


@pytest.fixture
def worker(widget):
    from ConformalSegApp.runtime.worker import worker

    widget.enter()
    wait_until(lambda: worker().pid)
    return worker()


def is_alive(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    return False


def test_one_worker_stays_warm_while_the_window_stays_alive(ui, apply, volume, worker):
    pid, seen, timer = worker.pid, [], qt.QTimer()
    timer.connect(
        "timeout()", lambda: seen.append((ui.cancelButton.visible, ui.applyButton.enabled, ui.progressBar.value))
    )
    timer.start(1)
    assert apply(volume) and apply(volume)
    timer.stop()
    assert worker.pid == pid != os.getpid() and len(seen) > 10 and {each[:2] for each in seen} == {(True, False)}
    assert max(each[2] for each in seen) > 0 and not ui.cancelButton.visible


def test_cancel_keeps_the_earlier_result_and_the_warm_worker(ui, apply, reading, volume, worker):
    pid = worker.pid
    qt.QTimer.singleShot(0, ui.cancelButton.click)
    assert apply(volume) is reading and reading.is_shown and "earlier result" in ui.statusLabel.text
    assert apply(volume) is not reading and worker.pid == pid


@pytest.mark.parametrize("close_scene", [False, True])
def test_losing_the_volume_during_a_run_ends_it_quietly(ui, apply, volume, close_scene):
    qt.QTimer.singleShot(0, lambda: slicer.mrmlScene.Clear(0) if close_scene else slicer.mrmlScene.RemoveNode(volume))
    assert apply(volume) is None
    assert (
        not ui.errorLabel.visible
        and not ui.cancelButton.visible
        and not slicer.util.getNodesByClass("vtkMRMLTableNode")
    )


def test_a_killed_worker_gives_an_error_and_no_old_result_and_the_next_click_works(ui, apply, reading, volume, worker):
    os.kill(worker.pid, signal.SIGSTOP)
    qt.QTimer.singleShot(50, lambda: os.kill(worker.pid, signal.SIGKILL))
    assert apply(volume) is None and "ended unexpectedly" in ui.errorLabel.text and not ui.resultPane.visible
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert apply(volume).result.applicable and not ui.errorLabel.visible


def test_a_stuck_worker_is_replaced_after_cancel(ui, apply, volume, worker, monkeypatch):
    monkeypatch.setattr("ConformalSegApp.runtime.worker.PATIENCE_MS", 200)
    pid = worker.pid
    os.kill(pid, signal.SIGSTOP)
    spin(50)
    qt.QTimer.singleShot(50, ui.cancelButton.click)
    assert apply(volume) is None
    wait_until(lambda: not is_alive(pid))
    assert apply(volume).result.applicable


def test_a_second_run_during_the_first_is_refused(widget, apply, volume):
    refusals = []

    def again():
        with pytest.raises(ValueError, match="still working") as refusal:
            widget.logic.run(volume, "phantom")
        refusals.append(refusal)

    qt.QTimer.singleShot(0, again)
    assert apply(volume).result.applicable and refusals


@pytest.fixture
def worker_with(worker, tmp_path, monkeypatch):
    """Restarts the worker with a file of ours first on its path."""

    def restart(name, source):
        (tmp_path / name).write_text(source)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        worker.stop()

    yield restart
    worker.stop()


def test_bytes_that_are_not_utf8_do_no_harm(apply, volume, worker_with):
    worker_with("sitecustomize.py", r"import os; os.write(1, b'\xff\xfe {noise\n\x80'); os.write(2, b'\xff')")
    assert apply(volume).result.applicable


def test_a_torch_that_cannot_be_imported_is_explained(ui, apply, volume, worker_with, tmp_path):
    worker_with("torch.py", "raise OSError('c10.dll is missing')")
    assert apply(volume) is None and "PyTorch could not be loaded (c10.dll is missing)" in ui.errorLabel.text
    assert "It is part of Slicer's Python" in ui.errorLabel.text
    (tmp_path / "torch.py").unlink()
    assert apply(volume).result.applicable


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("numpy.py", "raise ImportError('built for another Python')", "ImportError: built for another Python"),
        ("torch.py", "import os, signal; os.kill(os.getpid(), signal.SIGILL)", "Illegal instruction"),
        ("torch.py", "import os; os.write(2, b'OMP: Error #15\\n'); os.abort()", "OMP: Error #15; Aborted"),
        ("sitecustomize.py", "import os; os._exit(3)", "exit code 3"),
    ],
)
def test_a_worker_that_dies_at_start_shows_why_and_advises_no_retry(
    ui, apply, volume, worker_with, name, source, cause
):
    worker_with(name, source)
    assert apply(volume) is None
    assert "could not start" in ui.errorLabel.text
    assert cause in ui.errorLabel.text
    assert "again" not in ui.errorLabel.text


def test_a_crash_during_a_run_is_not_blamed_on_memory(ui, apply, reading, volume, worker):
    qt.QTimer.singleShot(0, lambda: os.kill(worker.pid, signal.SIGSEGV))
    assert apply(volume) is None
    assert "crashed with exit code 139: Segmentation fault" in ui.errorLabel.text


def test_the_launchers_remark_on_a_killed_interpreter_is_not_taken_for_the_cause(widget):
    from ConformalSegApp.runtime.failures import of_worker

    log = "error: [/opt/Slicer/bin/python-real] exit abnormally - Report the problem.\n"
    text = of_worker(log, 1, was_ready=True)
    assert "perhaps out of memory" in text
    assert "segmentation" not in text and "Apply" not in text, "the worker that trains says the same"


def test_a_python_that_cannot_be_run_is_named(ui, apply, volume, worker, tmp_path, monkeypatch):
    (launcher := tmp_path / "PythonSlicer").write_text("#!/no/such/interpreter\n")
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    worker.stop()
    assert apply(volume) is None
    assert f"{launcher}, could not be started" in ui.errorLabel.text
    assert "No such file" in ui.errorLabel.text


def test_the_worker_ends_and_cleans_up_when_slicer_is_gone(tmp_path):
    (mailbox := tmp_path / "mailbox").mkdir()
    script = f"from ConformalSegLib.inference.worker import serve; serve({str(mailbox)!r})"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        assert b"pid" in process.stdout.readline()
        process.stdout.close()
        assert process.wait(30) == 0 and not mailbox.exists()


def test_no_training_begins_inside_a_run_which_would_have_to_wait_for_it(ui, apply, volume):
    offered = []
    qt.QTimer.singleShot(0, lambda: offered.append(ui.trainingForm.enabled))
    assert apply(volume)
    assert offered == [False]
    assert ui.trainingForm.enabled
