"""What is remembered from one session to the next, in Slicer's own settings."""

import qt

READER, NORMAL_RANGES, WORKLIST = "Reader", "NormalRanges", "Worklist"


def remembered(key: str) -> str:
    return str(qt.QSettings().value(f"ConformalSeg/{key}", ""))


def remember(key: str, text: str) -> None:
    qt.QSettings().setValue(f"ConformalSeg/{key}", text)
