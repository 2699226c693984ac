"""Line charts and bars as SVG. Neither Slicer nor a bare training machine has a plotting library."""

import math
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from ConformalSegLib.anatomy.normal_ranges import Limits
from ConformalSegLib.reports.palette import LOWER, colour_of, css, on_white
from ConformalSegLib.result import Measurement

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 640, 210, 52, 60, 14, 36
BAR_WIDTH = 64


def line_chart(
    x: Sequence[float], lines: Mapping[str, Sequence[float]], x_title: str, y_title: str, marks: Mapping[str, float]
) -> str:
    """x counts frames or steps, and the y axis starts at 0. `marks` are named places on the x axis."""
    highest = max(max(values) for values in lines.values()) * 1.05 or 1

    def across(value: float) -> float:
        return round(float(np.interp(value, (x[0], x[-1]), (LEFT, WIDTH - RIGHT))), 1)

    def down(value: float) -> float:
        return round(float(np.interp(value, (0, highest), (HEIGHT - BOTTOM, TOP))), 1)

    def text(at_x: float, at_y: float, content: str, anchor: str = "middle", extra: str = "") -> str:
        return f'<text x="{at_x}" y="{at_y}" text-anchor="{anchor}" {extra}>{escape(content)}</text>'

    parts = [
        text(WIDTH / 2, HEIGHT - 4, x_title),
        text(-down(highest / 2), 12, y_title, extra='transform="rotate(-90)"'),
    ]
    for tick in _ticks(0, highest):
        parts += [
            f'<path d="M{LEFT} {down(tick)}H{WIDTH - RIGHT}" stroke="#ddd"/>',
            text(LEFT - 6, down(tick) + 4, f"{tick:g}", "end"),
        ]
    parts += [text(across(tick), HEIGHT - BOTTOM + 15, f"{tick:g}") for tick in _ticks(x[0], x[-1]) if tick % 1 == 0]
    for name, place in marks.items():
        parts.append(f'<path d="M{across(place)} {TOP}V{HEIGHT - BOTTOM}" stroke="#555" stroke-dasharray="4"/>')
        parts.append(text(across(place), TOP - 3, name))
    for index, (name, values) in enumerate(lines.items()):
        points = " ".join(f"{across(a)},{down(b)}" for a, b in zip(x, values, strict=True))
        colour = css(on_white(colour_of(index)))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(
            text(WIDTH - RIGHT + 6, down(values[-1]) + 4, name, "start", f'fill="{colour}" font-weight="bold"')
        )
    frame = f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="11"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>{"".join(parts)}</svg>'


def bar(axis: tuple[float, float], measurement: Measurement, normal: Limits | None) -> str:
    """The value and its interval, over the normal range, on a scale whose ends are written below it."""

    def across(value: float) -> float:
        return round(float(np.interp(value, axis, (1, BAR_WIDTH - 1))), 1)

    def band(low: float, high: float, colour: str, thickness: int) -> str:
        return f'<path d="M{across(low)} 5H{across(high)}" stroke="{colour}" stroke-width="{thickness}"/>'

    parts = [band(*normal, "#cfe8d5", 10)] if normal else []
    parts.append(band(*axis, "#999", 1))
    if measurement.lower is not None and measurement.upper is not None:
        parts.append(band(measurement.lower, measurement.upper, css(LOWER), 5))
    if not math.isnan(measurement.value):
        parts.append(f'<path d="M{across(measurement.value)} 0V10" stroke="#111" stroke-width="2"/>')
    parts.append(f'<text y="16">{axis[0]:g}</text><text x="{BAR_WIDTH}" y="16" text-anchor="end">{axis[1]:g}</text>')
    return f'<svg width="{BAR_WIDTH}" height="17" font-size="7" fill="#666">{"".join(parts)}</svg>'


def round_step(span: float) -> float:
    """1, 2 or 5 times a power of ten, of which at most six make up the span."""
    rough = span / 6 or 1
    power = 10 ** math.floor(math.log10(rough))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)


def _ticks(low: float, high: float) -> list[float]:
    step = round_step(high - low)
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
