"""What every section of the panel has in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ConformalSegApp.scene.reading import Reading
from ConformalSegLib.model import Model

if TYPE_CHECKING:
    from ConformalSegApp.panel.controller import Panel

REFUSED = "background: #b3261e; color: white; font-weight: bold; padding: 6px"
CAUTION = "background: #ffe9b8; color: black; padding: 4px"


class Section:
    """A part of the panel. To add one, connect its controls in `__init__`, and list it in the `Panel`.

    Its widgets are in the main form, or in a form of its own that `Panel.add_form` loads. Either way `ui` has them.
    """

    def __init__(self, panel: Panel) -> None:
        self.panel, self.ui, self.logic = panel, panel.ui, panel.logic

    def on(self, widget: Any, signal: str, action: Callable[[], object]) -> None:
        """What the action raises is shown in the panel."""
        if not widget.connect(signal, lambda *_arguments: self.panel.guarded(action)):
            raise RuntimeError(f"{widget.objectName} has no signal {signal}")

    def on_click(self, button: Any, action: Callable[[], object]) -> None:
        self.on(button, "clicked()", action)

    def with_reading(self, action: Callable[[Reading], object]) -> Callable[[], None]:
        """An action on the chosen scan's result, if it has one, once all that was typed has taken effect.

        If that sets a correction aside, the action is dropped: the reader must not sign or save without it unawares.
        """

        def act() -> None:
            earlier = self.panel.reading
            self.panel.frames.measure_typed()
            reading = self.panel.reading
            if earlier and reading and (reading is earlier or not earlier.review.places_lost_in(reading.review)):
                action(reading)

        return act

    def scan_chosen(self, volume: Any, reading: Reading | None) -> None:
        """Nothing that was said of one scan may carry over to the next."""

    def model_chosen(self, model: Model) -> None:
        """The model box shows another model."""

    def enter(self) -> None:
        """The user has come to the module, or back to it."""

    def show(self, reading: Reading | None) -> None:
        """Display this result, or none. It is called at every change, and so at every frame of a cine that plays."""

    def close(self) -> None:
        """Let go of the scene."""


@contextmanager
def silently(*widgets: Any) -> Iterator[None]:
    """Set controls without their signals."""
    before = [widget.blockSignals(True) for widget in widgets]
    try:
        yield
    finally:
        for widget, blocked in zip(widgets, before, strict=True):
            widget.blockSignals(blocked)


def say(label: Any, text: str) -> None:
    label.text = text
    label.visible = bool(text)


def show_number(box: Any, value: float, force: bool = False) -> None:
    """Set a spin box only when its number is another, so that what is half typed in it stays."""
    if force or box.property("shown") != value:
        box.setProperty("shown", value)
        with silently(box):
            box.value = value


def offer(box: Any, texts: Sequence[str]) -> None:
    """Fill a combo box only when its list is another, so that an open list stays open."""
    if [box.itemText(row) for row in range(box.count)] != list(texts):
        with silently(box):
            box.clear()
            box.addItems(list(texts))


def clear(grid: Any) -> None:
    """Empty a grid layout. A button may be in the midst of its own click, so it is deleted later."""
    while grid.count():
        widget = grid.itemAt(0).widget()
        grid.removeWidget(widget)
        widget.hide()
        widget.deleteLater()
    for column in range(grid.columnCount()):
        grid.setColumnStretch(column, 0)
