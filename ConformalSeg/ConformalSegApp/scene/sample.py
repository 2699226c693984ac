"""The synthetic phantom in Sample Data. It is generated, not downloaded."""

from typing import Any

from slicer.i18n import tr as _

from ConformalSegApp.scene.scans import add_scan


def load() -> Any:
    from ConformalSegLib.phantom import SAMPLE_SEED, make_phantom

    return add_scan(make_phantom(SAMPLE_SEED)[0], "SyntheticPhantom", model="phantom")


def register(thumbnail: str) -> None:
    import SampleData

    SampleData.SampleDataLogic.registerCustomSampleDataSource(
        category="ConformalSeg",
        sampleName=_("Synthetic phantom"),
        uris="",
        fileNames="SyntheticPhantom.nrrd",
        nodeNames="SyntheticPhantom",
        thumbnailFileName=thumbnail,
        customDownloader=lambda _source: load(),
    )
