"""The few parts of the desktop application that no package carries. docs/development.md lists their sources.

Each takes only the arguments, and has only the members, that Slicer's own has.
"""

import sys
import unittest
from pathlib import Path
from types import ModuleType, SimpleNamespace

import dicom_module
import qt
import slicer
import vtk

calls = []  # what was asked of the application, for tests to look at


class NodeComboBox(qt.QWidget):
    """qMRMLNodeComboBox."""

    PROPERTIES = frozenset({"nodeTypes", "showChildNodeTypes", "noneEnabled", "addEnabled", "removeEnabled"})
    currentNodeIDChanged = qt.Signal(str)

    def __init__(self, parent):
        super().__init__(parent)
        self._box, self._scene, self._current, self._name = qt.QComboBox(), None, "", ""
        self._observers = slicer.util.VTKObservationMixin()
        self._box.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
        qt.QHBoxLayout(self).addWidget(self._box)
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.enabled = False

    def setMRMLScene(self, scene):
        self._observers.removeObservers()
        self._scene, self.enabled = scene, scene is not None
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent) if scene else ():
            self._observers.addObserver(scene, event, self._list)
        self._list()

    def currentNode(self):
        return self._scene.GetNodeByID(self._current) if self._current else None

    def setCurrentNodeID(self, nodeID):
        self._select(nodeID if nodeID in self._offered() else "")

    def _offered(self):
        assert self.property("showChildNodeTypes") is False
        types = self.property("nodeTypes")
        nodes = self._scene.GetNodes() if self._scene else ()
        return [node.GetID() for node in nodes if node.GetClassName() in types and not node.GetHideFromEditors()]

    def _list(self, *_):
        if self._current not in (offered := self._offered()):
            self._select("" if self.property("noneEnabled") or not offered else offered[0])

    def _select(self, node_id):
        if node_id != self._current:
            self._observers.removeObservers(self._modified)
            self._current = node_id
            if node_id:
                self._observers.addObserver(self.currentNode(), vtk.vtkCommand.ModifiedEvent, self._modified)
            self._announce()

    def _modified(self, node, _event):
        """The signal follows the box's text, so a new name sends it as well."""
        if node.GetName() != self._name:
            self._announce()

    def _announce(self):
        self._name = self.currentNode().GetName() if self._current else "None"
        self._box.clear()
        self._box.addItem(self._name)
        self.currentNodeIDChanged.emit(self._current)


class CollapsibleButton(qt.QGroupBox):
    """ctkCollapsibleButton."""

    PROPERTIES = frozenset({"text", "collapsed"})

    def fold(self):
        """PythonQt tells a subclass of no change to an attribute, so `runtime.spin` calls this."""
        self.setTitle(f"{'▸' if self.collapsed else '▾'} {self.property('text')}")
        self.setMaximumHeight(20 if self.collapsed else 16777215)
        if not hasattr(self, "_content"):  # folding must leave a hidden child hidden
            self._content = qt.QWidget()
            self._content.setLayout(self.layout())
            qt.QVBoxLayout(self).addWidget(self._content)
            self.layout().setContentsMargins(0, 0, 0, 0)
        self._content.visible = not self.collapsed


WIDGETS = {"qMRMLNodeComboBox": NodeComboBox, "ctkCollapsibleButton": CollapsibleButton}
_alive = []  # a Python subclass lasts only as long as its wrapper


def fold_all():
    for widget in _alive:
        if isinstance(widget, CollapsibleButton) and widget:  # false once Qt has deleted it
            widget.fold()


class UiLoader(qt.QUiLoader):
    def createWidget(self, class_name, parent, name):
        if class_name not in WIDGETS:
            return _QUiLoader.createWidget(self, class_name, parent, name)
        _alive.append(WIDGETS[class_name](parent))
        _alive[-1].objectName = name
        return _alive[-1]


_QUiLoader = qt.QUiLoader


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__

    def resourcePath(self, filename):
        return str(Path(self.parent.path).parent / "Resources" / filename)


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout, self.moduleName = parent, parent.layout(), type(self).__name__.removesuffix("Widget")

    def setup(self):
        pass

    def resourcePath(self, filename):
        return str(Path(slicer.util.modulePath(self.moduleName)).parent / "Resources" / filename)


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        self.moduleName = type(self).__name__.removesuffix("Logic")


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message, requestedDelay=None, msec=None):
        calls.append(("delayDisplay", message))


def register_sample(
    category="Custom",
    sampleName=None,
    uris=None,
    fileNames=None,
    nodeNames=None,
    customDownloader=None,
    thumbnailFileName=None,
):
    assert isinstance(uris, str | list | tuple), "SampleDataSource cannot iterate over None"
    assert Path(thumbnailFileName).is_file()
    source = SimpleNamespace(sampleName=sampleName, customDownloader=customDownloader)
    slicer.modules.sampleDataSources.setdefault(category, []).append(source)


class SegmentEditor:
    """qMRMLSegmentEditorWidget, around the real logic that its effects call."""

    def __init__(self):
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())

    def enter(self):
        """As its module does: without a segmentation it takes the scene's first, on view or not."""
        if not (
            slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode") and self.segmentationNode()
        ):
            self.setSegmentationNode(slicer.mrmlScene.GetFirstNode(None, "vtkMRMLSegmentationNode"))

    def setSegmentationNode(self, node):
        parameters = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
        if parameters is None:
            parameters = slicer.vtkMRMLSegmentEditorNode()
            parameters.SetSingletonTag("SegmentEditor")
            parameters = slicer.mrmlScene.AddNode(parameters)
        self.logic.SetSegmentEditorNode(parameters)
        self.logic.SetSegmentationNode(node)

    def segmentationNode(self):
        return self.logic.GetSegmentationNode()

    def setSourceVolumeNode(self, node):
        self.logic.SetSourceVolumeNode(node)
        slicer.util.setSliceViewerLayers(background=node)

    def sourceVolumeNode(self):
        return self.logic.GetSourceVolumeNode()


class SequencesModule:
    """qSlicerSequencesModule: its toolbar with the play controls, and the timer that plays a browser."""

    def __init__(self, logic):
        self.logic, self._browser, self._timer = logic, None, qt.QTimer()
        self._timer.connect("timeout()", lambda: logic().UpdateAllProxyNodes())
        self._timer.start(20)

    def showSequenceBrowser(self, browserNode):
        self._browser = browserNode
        return True

    def toolBar(self):
        return SimpleNamespace(activeBrowserNode=lambda: self._browser)


def translate(context, text):
    return qt.QCoreApplication.translate(context, text)


def _module(name, **members):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members)
    if name.startswith("slicer."):
        setattr(slicer, name.removeprefix("slicer."), module)


def install():
    """Call after `headless.start`."""
    qt.QUiLoader = UiLoader
    bases = (
        ScriptedLoadableModule,
        ScriptedLoadableModuleWidget,
        ScriptedLoadableModuleLogic,
        ScriptedLoadableModuleTest,
    )
    _module("slicer.ScriptedLoadableModule", **{base.__name__: base for base in bases})
    _module("slicer.i18n", translate=translate, tr=lambda text: translate("ConformalSeg", text))
    _module("SampleData", SampleDataLogic=SimpleNamespace(registerCustomSampleDataSource=register_sample))
    slicer.modules.sampleDataSources = {}
    slicer.modules.sequences = SequencesModule(slicer.modules.sequences.logic)
    slicer.dicomDatabase = dicom_module.Database()
    slicer.app.topLevelWidgets = qt.QApplication.topLevelWidgets
    widgets = {"SegmentEditor": SimpleNamespace(editor=SegmentEditor())}
    slicer.util.getModuleWidget = widgets.__getitem__

    def select_module(module):
        calls.append(("selectModule", module))
        if module == "ConformalSeg":
            widgets[module].enter()
        elif module == "SegmentEditor":
            slicer.util.getModuleWidget(module).editor.enter()

    slicer.util.selectModule = select_module
    return widgets


def open_module(widgets):
    """Load the module and open its panel, in the order in which Slicer does."""
    import ConformalSeg

    slicer.modules.conformalseg = SimpleNamespace(path=ConformalSeg.__file__)
    ConformalSeg.ConformalSeg(slicer.modules.conformalseg).setup()
    return open_widget(widgets)


def open_widget(widgets):
    """As Slicer does at first, and again at each Reload."""
    import ConformalSeg

    parent = qt.QWidget()
    qt.QVBoxLayout(parent)
    widget = widgets["ConformalSeg"] = ConformalSeg.ConformalSegWidget(parent)
    widget.setup()
    parent.resize(440, 200)
    parent.show()
    widget.enter()
    return widget
