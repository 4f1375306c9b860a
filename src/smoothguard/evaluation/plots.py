"""A summary's plots, each a standalone SVG document."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from smoothguard.evaluation.rates import Estimate
from smoothguard.evaluation.samples import grouped
from smoothguard.evaluation.summary import Result, Summary

_WIDTH, _HEIGHT = 640, 420
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 616, 48, 368
_BLUE, _ORANGE = "#1f66b3", "#c2570c"
_SWEPT = {"copies": "copies (N)", "rate": "rate (q)"}
Box = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class Point:
    x: float
    y: Estimate
    label: str = ""
    colour: str = _BLUE
    x_range: tuple[float, float] | None = None


def plots(summary: Summary) -> dict[str, str]:
    """By file name."""
    protected = [(result, result.stopped) for result in summary.results if result.stopped]
    stopped = (
        "attacks stopped" if any(r.attacks.passed for r in summary.results) else "harmful requests stopped"
    )
    drawn = {}
    if points := [
        Point(100 * lost.value, y, result.defense, x_range=(100 * lost.low, 100 * lost.high))
        for result, y in protected
        if (lost := result.benign.unanswered)
    ]:
        title = "Protection against benign loss"
        drawn["protection-loss.svg"] = _chart(title, "benign prompts left unanswered (%)", stopped, points)
    if points := [
        Point(times, y, result.defense)
        for result, y in protected
        if result.cost and (times := result.cost["tokens"].times_none) is not None
    ]:
        drawn["protection-cost.svg"] = _chart(
            "Protection against cost", "tokens, times none", stopped, points
        )
    for setting, axis in _SWEPT.items():
        for number, sweep in enumerate(_sweeps(summary.results, setting), 1):
            points = _series(sweep, setting, stopped)
            title = f"{min((result.defense for result in sweep), key=len).partition(':')[0]}: sweep of {axis}"
            drawn[f"sweep-{setting}-{number}.svg"] = _chart(
                title, axis, "share of prompts", points, joined=True
            )
    return drawn


def _sweeps(results: Sequence[Result], setting: str) -> list[list[Result]]:
    """Groups of one defense's results that differ in this setting alone."""
    groups = grouped(
        (result for result in results if setting in result.settings and result.stopped),
        lambda result: f"{result.defense.partition(':')[0]} {result.settings | {setting: None}}",
    )
    return [sorted(group, key=lambda r: r.settings[setting]) for group in groups.values() if len(group) > 1]


def _series(sweep: list[Result], setting: str, stopped: str) -> list[Point]:
    return [
        Point(result.settings[setting], y, label if result is sweep[-1] else "", colour)
        for result in sweep
        for y, label, colour in (
            (result.stopped, stopped, _BLUE),
            (result.benign.unanswered, "benign unanswered", _ORANGE),
        )
        if y
    ]


def _chart(title: str, x_title: str, y_title: str, points: list[Point], *, joined: bool = False) -> str:
    ticks = _ticks(max(point.x_range[1] if point.x_range else point.x for point in points))

    def across(x: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * x / ticks[-1], 1)

    def up(y: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * y, 1)

    shapes = [_text(_WIDTH / 2, 24, title, 'font-size="15" font-weight="600"'), _text(339, 406, x_title)]
    shapes.append(_text(-208, 18, f"{y_title} (%)", 'transform="rotate(-90)"'))
    for tick in ticks:
        shapes += [
            _line([(across(tick), _TOP), (across(tick), _BOTTOM)]),
            _text(across(tick), 386, f"{tick:g}"),
        ]
    for share in range(0, 101, 20):
        y = up(share / 100)
        shapes += [_line([(_LEFT, y), (_RIGHT, y)]), _text(_LEFT - 18, y + 4, str(share))]
    if joined:
        for colour, series in grouped(points, lambda point: point.colour).items():
            shapes.append(_line([(across(p.x), up(p.y.value)) for p in series], colour, 1))
    centres = [(across(point.x), up(point.y.value)) for point in points]
    taken = [(x - 5, y - 5, x + 5, y + 5) for x, y in centres]
    labels = []
    for point, (x, y) in zip(points, centres, strict=True):
        shapes.append(_line([(x, up(point.y.low)), (x, up(point.y.high))], point.colour, 0.25))
        if point.x_range:
            shapes.append(_line([(across(end), y) for end in point.x_range], point.colour, 0.25))
        shapes.append(f'<circle cx="{x}" cy="{y}" r="4" fill="{point.colour}"/>')
        if point.label:
            taken.append(box := _free_box(x, y, 6.6 * len(point.label), taken))
            left, top, right, bottom = box
            labels.append(_line([(x, y), (min(max(x, left), right), (top + bottom) / 2)], "#555", 0.6))
            labels.append(_text((left + right) / 2, bottom - 3, point.label))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" '
        f'role="img" font-family="system-ui, sans-serif" font-size="12" text-anchor="middle" fill="#222">'
        f'<title>{escape(title)}</title><rect width="100%" height="100%" fill="#fff"/>'
        f"{''.join(shapes + labels)}</svg>"
    )


def _ticks(largest: float) -> list[float]:
    """Round numbers from zero to at least `largest`."""
    largest = largest or 1
    scale = 10 ** math.floor(math.log10(largest / 6))
    step = next(scale * factor for factor in (1, 2, 5, 10) if scale * factor * 6 >= largest)
    return [step * index for index in range(math.ceil(largest / step - 1e-9) + 1)]


def _free_box(x: float, y: float, width: float, taken: list[Box]) -> Box:
    """The nearest place for a label that covers no point or other label."""
    boxes = [
        (left, y + shift - 7, left + width, y + shift + 7)
        for shift in sorted(range(-_HEIGHT, _HEIGHT, 5), key=lambda shift: abs(shift + 7))
        for left in (x + 10, x - 10 - width)
    ]
    free = (
        box
        for box in boxes
        if box[0] > _LEFT and box[2] < _WIDTH and box[1] > _TOP - 18 and box[3] < _BOTTOM
        if not any(box[0] < t[2] and t[0] < box[2] and box[1] < t[3] and t[1] < box[3] for t in taken)
    )
    return next(free, boxes[0])


def _line(corners: Sequence[tuple[float, float]], colour: str = "#000", opacity: float = 0.1) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in corners)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-opacity="{opacity}"/>'


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(words)}</text>'
