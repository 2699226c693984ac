"""The reader's features through the library, the console, the panel and the command line, on small and large inputs.

speed.py runs it. A cell is one run after a warm-up; the command line's is a whole process, with its files.
"""

import shutil
from dataclasses import replace
from functools import partial

import numpy as np
from clicking import simulated_clicks
from makers import dicom, rotated, written
from probes import answer_dialogs, paint
from runtime import spin
from timing import conformalseg, duration, medians, row, table, timed

from ConformalSegLib import Grid, Model, Review, Worklist, batch, compare, read_scan, reopen, reviewed, write_result
from ConformalSegLib.calibrating.cases import Case
from ConformalSegLib.io.click_files import write_clicks
from ConformalSegLib.io.images import write_image
from ConformalSegLib.phantom import make_phantom

OTHER_SERIES = 90
MYOCARDIUM, CAVITY = 2, 3


def timed_row(work, size, library, console=None, panel=None, command=None):
    cells = [duration(medians(timed(each), rounds=1)[0]) if each else "" for each in (library, console, panel)]
    row(work, size, *cells, duration(conformalseg(*command)[0]) if command else "")


def click(widget, button, *answers):
    _timer = answer_dialogs(*answers)
    button.click()
    assert not widget.ui.errorLabel.text, widget.ui.errorLabel.text


def size_of(scan):
    return " x ".join(map(str, scan.voxels.shape[::-1]))


def finer(scan, factors):
    voxels = scan.voxels.repeat(factors[0], -3).repeat(factors[1], -2).repeat(factors[2], -1)
    return replace(scan, voxels=voxels, grid=Grid(voxels.shape[-3:], scan.grid.affine / (*factors[::-1], 1)))


def large_study(cine, folder):
    """The cine at twice its resolution, among ten times as many files."""
    dicom(folder, finer(cine, (1, 2, 2)))
    for number in range(OTHER_SERIES):
        plane = rotated(Grid((1, *cine.grid.shape[1:]), cine.grid.affine), (40 + number, 3 * number, 0))
        dicom(folder / str(number), replace(cine, voxels=cine.voxels[:, :1], grid=plane), first_series=100 + number)
    return folder


def a_study(widget, model, study, out):
    ui, logic, cine = widget.ui, widget.logic, read_scan(study)
    files = sum(path.is_file() for path in study.rglob("*"))
    opening = partial(read_scan, study), partial(logic.load, study), partial(click, widget, ui.openFolderButton, study)
    timed_row("Opening a DICOM study", f"{files} files", *opening)

    size, volume = size_of(cine), widget.panel.inputs.volume
    predicting = partial(model.predict, cine), partial(logic.run, volume), partial(click, widget, ui.applyButton)
    timed_row("Segmenting its cine", size, *predicting, ["predict", study, "--out", out / "result", "--device", "cpu"])
    shutil.copytree(out / "result", out / "earlier")
    corrected = correcting(widget, size, reopen(out / "result").result, out)

    def sign():
        write_result(reviewed(corrected, corrected.review.actions.signed("A. Reader")), out / "library", cine)

    def sign_in_console():
        widget.panel.reading.sign("A. Reader")
        widget.panel.reading.save(out / "console")

    def sign_in_panel():
        click(widget, ui.signButton)
        click(widget, ui.saveButton, out / "panel")

    (out / "panel").mkdir()
    ui.readerEdit.text = "A. Reader"
    review = ["review", out / "result", "--reader", "A. Reader", "--segmentation", out / "corrected_ED.nii.gz"]
    timed_row("Signing and saving a correction", size, sign, sign_in_console, sign_in_panel, review)
    timed_row(
        "Comparing with a saved study",
        size,
        lambda: compare(reopen(out / "earlier").result, corrected),
        panel=partial(click, widget, ui.compareFolderButton, out / "earlier"),
        command=["compare", out / "earlier", out / "result", "--out", out / "comparison"],
    )
    a_worklist(widget, model, size, study, out / "batch")


def correcting(widget, size, result, out):
    """Gives the result with a correction, which is also saved as a label map."""
    reading, classes = widget.panel.reading, result.final_classes[0].copy()
    base = int(np.flatnonzero((classes == CAVITY).any((1, 2)))[0])
    timed_row(
        "Switching a slice off",
        size,
        lambda: reviewed(result, Review().with_slice(result, 0, "LV", base, False)),
        lambda: reading.amend(lambda _: Review().with_slice(reading.result, 0, "LV", base, False)),
        lambda: widget.panel.slices.switches[0, base, "LV"].click(),
    )
    click(widget, widget.ui.editButton)
    click(widget, widget.ui.editFirstButton)
    wall = reading.result.final_classes[0] == MYOCARDIUM
    strokes = [wall * (np.arange(len(wall)) == base + offset)[:, None, None] for offset in (2, 3)]
    classes[strokes[0]] = CAVITY
    before = reading.result.final_measurements["LV_EDV"].value
    timed_row(
        "An edit reaching the numbers",
        size,
        lambda: reviewed(result, Review().with_correction(0, classes)),
        panel=lambda: paint("LV", strokes.pop()),
    )
    assert reading.result.final_measurements["LV_EDV"].value > before
    click(widget, widget.ui.doneButton)
    write_image(out / "corrected_ED.nii.gz", classes, result.masks[0].prediction.grid)
    return reviewed(result, Review().with_correction(0, classes))


def a_worklist(widget, model, size, study, out):
    batch(model, [Case(patient, study) for patient in ("first", "second")], out)
    worklist, in_scene = Worklist.open(out), widget.logic.worklist(out)
    studies = list(in_scene.worklist.studies)

    click(widget, widget.ui.openWorklistButton, out)
    timed_row(
        "The worklist's next study",
        size,
        lambda: worklist.load(worklist.next()),
        lambda: widget.logic.open_study(in_scene, studies.pop()),
        partial(click, widget, widget.ui.nextStudyButton),
    )
    click(widget, widget.ui.closeWorklistButton)


def a_draft(widget, scan, clicks, out):
    from ConformalSegApp.scene.clicks import points_of
    from ConformalSegApp.scene.scans import add_scan

    ui, model, volume = widget.ui, Model.load("fluid-draft"), add_scan(scan, "stack")
    ui.volumeSelector.setCurrentNodeID(volume.GetID())
    ui.modelBox.currentIndex = ui.modelBox.findData("fluid-draft")
    click(widget, ui.fluidButton)

    def click_in_the_fluid():
        points_of(volume).AddControlPoint(*np.multiply(clicks.fluid[0], (-1, -1, 1)))  # as RAS
        spin()
        assert len(widget.panel.reading.result.prediction.clicks) == points_of(volume).GetNumberOfControlPoints()

    write_clicks(out / "clicks.mrk.json", clicks)
    options = ["--model", "fluid-draft", "--clicks", out / "clicks.mrk.json", "--out", out / "draft"]
    timed_row(
        "A draft from a click",
        size_of(scan),
        lambda: model.bounds(model.predict(scan.with_clicks(clicks))),
        lambda: widget.logic.run(volume, "fluid-draft", clicks=clicks),
        click_in_the_fluid,
        ["predict", written(out / "stack.nii", scan), *options],
    )


def report(widget, model, study, scratch):
    import slicer

    table("Work", "Input", "Library", "Console", "Panel", "Command line")
    studies = study, large_study(read_scan(study), scratch / "large-study")
    stack, fluid = make_phantom(1000, (22, 320, 320), (3.3, 1.125, 1.125), lifelike=True)
    stacks, clicks = (stack, finer(stack, (2, 2, 2))), simulated_clicks(stack, fluid, 0, most=1)
    for number, (each, stack) in enumerate(zip(studies, stacks, strict=True)):
        (out := scratch / f"features-{number}").mkdir()
        slicer.mrmlScene.Clear(0)
        widget.panel.inputs.list_models(model.description.name)
        a_study(widget, model, each, out)
        slicer.mrmlScene.Clear(0)
        a_draft(widget, stack, clicks, out)
