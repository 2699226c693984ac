"""What to tell the user when pip or the worker fails: the cause, and a remedy only where there is one."""

import re

from slicer.i18n import tr as _

MAX_CAUSE_LENGTH = 400

_DISK_FULL = r"^ERROR: (.*(?:\[Errno 28\]|\[Errno 122\]|\[WinError 112\]).*)"
_NOT_FETCHED = r"^Could not fetch URL (\S+: (?!404).*) - skipping"  # an index need not have every package
_CUT_SHORT = r"^(?:ERROR: |error: |pip\._vendor\.)(.*(?:HTTP error|incomplete-download|Connection|timed out).*)"
_NO_RELEASE = r"^ERROR: (No matching distribution found.*)"
_LAUNCHER = "exit abnormally"  # what PythonSlicer says of any interpreter that was killed


def of_pip(log: str, exit_code: int) -> str:
    """The message for an installation that failed, from the file that `pip --log` wrote."""
    log = re.sub(r"^\d{4}-\S+ +", "", log, flags=re.MULTILINE)  # each line starts with the time
    if cause := _first(_DISK_FULL, log):
        remedy = _("The disk is full. Free some space, for temporary files too, and try again.")
    elif cause := _first(_NOT_FETCHED, log) or _first(_CUT_SHORT, log):
        remedy = _(
            "The download did not get through. Check the internet connection. On a hospital's network, a proxy or a "
            "firewall may stand in the way: see 'What is installed, and where' in the manual."
        )
    elif cause := _first(_NO_RELEASE, log):
        remedy = _(
            "The index has no such release for this computer, so another try would end the same way. "
            "ConformalSeg also uses a PyTorch that is installed in Slicer's Python."
        )
    else:
        cause = _first(r"^ERROR: (?!Exception:)(.*)", log) or _last_line(log)
        cause = cause or _("pip ended with exit code {code}").format(code=exit_code)
        remedy = _("pip failed, and the Python console has all that it printed.")
    return _("Nothing was installed. {remedy}\n\nThe cause: {cause}").format(cause=_shortened(cause), remedy=remedy)


def of_worker(log: str, exit_code: int, was_ready: bool) -> str:
    """The message for a worker that died, from its standard error. It is ready once it has loaded torch."""
    # The first line of faulthandler's report names the signal, and a library's own complaint comes before it.
    before, *crash = re.split(r"^(?:Fatal Python error|Windows fatal exception): (.*)", log, flags=re.MULTILINE)
    complaints = [line.strip() for line in before.splitlines() if "error" in line.lower() and _LAUNCHER not in line]
    cause = "; ".join(complaints[-1:] + crash[:1])
    if was_ready and not cause:
        # A system that runs out of memory kills a process without a word.
        return _(
            "The background process ended unexpectedly, perhaps out of memory. "
            "Close other programs before you try again."
        )
    if was_ready:
        text = _("The background process crashed with exit code {code}: {cause}")
    else:
        text = _("The background process could not start, and ended with exit code {code}: {cause}")
    return text.format(code=exit_code, cause=_shortened(cause or _last_line(log)) or _("it gave no reason."))


def _first(pattern: str, log: str) -> str:
    match = re.search(pattern, log, flags=re.MULTILINE)
    return match[1].strip() if match else ""


def _last_line(log: str) -> str:
    return log.strip().rpartition("\n")[2].strip()


def _shortened(cause: str) -> str:
    """Both ends are kept: pip names the address first, and the reason last."""
    half = MAX_CAUSE_LENGTH // 2
    return cause if len(cause) <= MAX_CAUSE_LENGTH else f"{cause[:half]} ... {cause[-half:]}"
