"""The nodes that one result owns, found by role from its record node."""

from collections.abc import Callable
from typing import Any

import slicer

from ConformalSegApp.scene.scans import OUTPUT, title_of

PREFIX = "ConformalSeg.Owns."
SOURCE = "Source"  # the record's references to the scans that were measured


def hierarchy() -> Any:
    return slicer.mrmlScene.GetSubjectHierarchyNode()


def item_of(node: Any) -> int:
    return hierarchy().GetItemByDataNode(node) or hierarchy().CreateItem(hierarchy().GetSceneItemID(), node)


class OwnedNodes:
    """They share a folder in the subject hierarchy. A node that the user deletes is made again when needed."""

    def __init__(self, record: Any) -> None:
        self.record = record
        self._folder = hierarchy().GetItemParent(item_of(record))

    @classmethod
    def beside(cls, source: Any) -> "OwnedNodes":
        """A new folder with a new record, where the scan is."""
        folder = hierarchy().CreateFolderItem(
            hierarchy().GetItemParent(item_of(source)), f"{title_of(source)} ConformalSeg"
        )
        hierarchy().SetItemAttribute(folder, OUTPUT, "1")
        record = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTextNode", f"{title_of(source)} record")
        record.SetAttribute("ConformalSeg.Name", title_of(source))
        hierarchy().SetItemParent(item_of(record), folder)
        return cls(record)

    def name(self, suffix: str) -> str:
        return f"{self.record.GetAttribute('ConformalSeg.Name')} {suffix}"

    def get(self, role: str) -> Any:
        return self.record.GetNodeReference(PREFIX + role)

    def ensure(self, role: str, class_name: str, suffix: str, set_up: Callable[[Any], object] | None = None) -> Any:
        if (node := self.get(role)) is None:
            node = slicer.mrmlScene.AddNewNodeByClass(class_name)
            self.adopt(role, node, suffix)
            if set_up:
                set_up(node)
        return node

    def adopt(self, role: str, node: Any, suffix: str) -> None:
        node.SetName(self.name(suffix))
        node.SetAttribute(OUTPUT, role)
        self.record.SetNodeReferenceID(PREFIX + role, node.GetID())
        if not node.GetHideFromEditors() and hierarchy().GetItemAttribute(self._folder, OUTPUT):
            hierarchy().SetItemParent(item_of(node), self._folder)

    def lay_on_scan(self, segmentation: Any) -> None:
        """Give a new segmentation the scan's geometry and transform."""
        segmentation.CreateDefaultDisplayNodes()
        if source := self.record.GetNodeReference(SOURCE):
            segmentation.SetReferenceImageGeometryParameterFromVolumeNode(source)
            segmentation.SetAndObserveTransformNodeID(source.GetTransformNodeID())

    def roles(self) -> list[str]:
        roles = map(self.record.GetNthNodeReferenceRole, range(self.record.GetNumberOfNodeReferenceRoles()))
        return [
            role.removeprefix(PREFIX)
            for role in roles
            if role.startswith(PREFIX) and self.record.GetNodeReference(role)
        ]

    def give_away(self, role: str) -> Any:
        """The node becomes the user's: it leaves the folder, and nothing here changes it again."""
        node = self.get(role)
        self.record.RemoveNodeReferenceIDs(PREFIX + role)
        node.RemoveAttribute(OUTPUT)
        if hierarchy().GetItemAttribute(self._folder, OUTPUT):
            hierarchy().SetItemParent(item_of(node), hierarchy().GetItemParent(self._folder))
        return node

    def remove(self, role: str) -> None:
        if node := self.get(role):
            remove_node(node)

    def remove_all(self) -> None:
        """What the user has put into the folder stays."""
        for role in self.roles():
            self.remove(role)
        remove_node(self.record)
        if hierarchy().GetItemAttribute(self._folder, OUTPUT):
            hierarchy().RemoveItem(self._folder, False, False)


def _items() -> list[int]:
    items: list[int] = []
    hierarchy().GetItemChildren(hierarchy().GetSceneItemID(), items, True)
    return items


def remove_node(node: Any) -> None:
    """With its display and storage nodes, and its place in the hierarchy."""
    helpers = [node.GetStorageNode()] if node.IsA("vtkMRMLStorableNode") else []
    if node.IsA("vtkMRMLDisplayableNode"):
        helpers += [node.GetNthDisplayNode(index) for index in range(node.GetNumberOfDisplayNodes())]
    item = hierarchy().GetItemByDataNode(node)
    for each in (node, *helpers):
        if each is not None and each.GetScene():
            slicer.mrmlScene.RemoveNode(each)
    if item in _items():  # the application removes it, unless it runs without its plugins
        hierarchy().RemoveItem(item, False, False)
