import sys

import pytest
import runtime
import slicer
import stand_ins


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    widget, view = runtime.start(tmp_path_factory.mktemp("slicer"))
    yield widget, view
    from ConformalSegApp.runtime.worker import worker

    worker().stop()


@pytest.fixture
def widget(application, monkeypatch):
    """The open module on an empty scene. An exception in a slot or an observer fails the test."""
    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda *error: (raised.append(error[1]), sys.__excepthook__(*error)))
    widget = application[0]
    widget.panel.inputs.list_models("phantom")
    widget.enter()
    for confidence in (89, 90):
        widget.ui.confidenceSlider.value, widget.ui.leniencySlider.value = confidence, 8
    widget.ui.readerEdit.text = ""
    stand_ins.calls.clear()
    yield widget
    runtime.spin()
    slicer.mrmlScene.Clear(0)
    runtime.spin()
    assert not raised


@pytest.fixture
def view(application):
    return application[1]


@pytest.fixture
def ui(widget):
    return widget.ui


@pytest.fixture
def apply(widget):
    """Chooses a volume and a model, clicks Apply, and gives the panel's reading."""

    def click(volume, model="phantom"):
        widget.ui.volumeSelector.setCurrentNodeID(volume.GetID())
        widget.ui.modelBox.currentIndex = widget.ui.modelBox.findData(model)
        widget.ui.applyButton.click()
        return widget.panel.reading

    return click


@pytest.fixture
def volume(widget, phantom):
    from ConformalSegApp.scene.scans import add_scan

    return add_scan(phantom, "scan")


@pytest.fixture
def reading(apply, volume, ui):
    reading = apply(volume)
    assert reading is not None, ui.errorLabel.text
    return reading


@pytest.fixture
def heart_name(widget, heart_model):
    """The synthetic hearts' model, on offer in the panel."""
    name = heart_model.description.name
    if name not in widget.logic.models():
        widget.panel.inputs.list_models(widget.logic.add_model(heart_model.folder))
    return name


@pytest.fixture
def cine_reading(apply, ui, heart_name, heart_cine):
    from ConformalSegApp.scene.scans import add_scan

    reading = apply(add_scan(heart_cine, "cine"), heart_name)
    assert reading is not None, ui.errorLabel.text
    return reading


@pytest.fixture
def browser(cine_reading):
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSequenceBrowserNode")
