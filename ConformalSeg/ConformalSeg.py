"""The ConformalSeg module of 3D Slicer. The work is done in ConformalSegApp and ConformalSegLib."""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# In a checkout the library lies one folder up, which Slicer does not search.
_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "ConformalSegLib").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))

from ConformalSegApp.logic import Logic  # noqa: E402
from ConformalSegApp.panel.controller import Panel  # noqa: E402
from ConformalSegApp.scene import sample  # noqa: E402
from ConformalSegApp.scene.readings import readings  # noqa: E402


class ConformalSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = _("ConformalSeg")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Colors", "Markups", "Plots", "SampleData", "Segmentations", "Sequences"]
        parent.contributors = ["The ConformalSeg developers"]
        parent.helpText = _(
            "Segments an MR scan, with an interval for each volume and a lower and an upper mask. "
            "Choose a volume and a model, and click Apply. Research software, not a medical device."
        )
        parent.acknowledgementText = _(
            "The cardiac model was trained on ACDC (Bernard et al., 2018) and is for non-commercial use."
        )

    def setup(self) -> None:
        """Slicer calls this once the modules above are loaded."""
        sample.register(self.resourcePath("Icons/Phantom.png"))
        readings()  # from now on, the results in an opened scene come alive


class ConformalSegLogic(Logic, ScriptedLoadableModuleLogic):
    """For the Python console: `print(ConformalSegLogic().run(volume).result)`."""


class ConformalSegWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        form = slicer.util.loadUI(self.resourcePath("UI/ConformalSeg.ui"))
        self.layout.addWidget(form)
        self.ui = slicer.util.childWidgetVariables(form)
        self.logic = ConformalSegLogic()
        self.panel = Panel(self.ui, self.logic)

    def enter(self) -> None:
        self.panel.enter()

    def cleanup(self) -> None:
        self.panel.close()


class ConformalSegTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_phantom()

    def test_phantom(self) -> None:
        from ConformalSegApp.panel.self_test import check_panel

        check_panel(slicer.util.getModuleWidget("ConformalSeg"))
        self.delayDisplay(_("ConformalSeg self-test passed"))
