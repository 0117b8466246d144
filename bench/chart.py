"""Draws each system's speed over the best peer's, as SVG."""

import math

from bench.catalog import SYSTEMS
from bench.results import Results

_COLOURS = (
    ["#0072b2", "#56b4e9", "#009e73", "#332288", "#882255"],
    ["#555", "#e69f00", "#cc79a7", "#d55e00"],
)
_WIDTH, _LEFT, _RIGHT, _ROW = 760, 190, 560, 18
_LOWEST, _HIGHEST = -4, 3  # powers of two; what lies beyond is drawn at the edge


def _x(ratio: float) -> int:
    power = min(max(math.log2(ratio), _LOWEST), _HIGHEST)
    return round(_LEFT + (power - _LOWEST) / (_HIGHEST - _LOWEST) * (_RIGHT - _LEFT))


def _text(x: int, y: int, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}">{text}</text>'


def _mark(results: Results, system: str, x: int, y: int) -> str:
    """jitind's are discs and the peers' are rings."""
    known = SYSTEMS[results.device]
    is_peer = known[system].is_peer
    kin = [name for name in results.systems() if known[name].is_peer == is_peer]
    colour = _COLOURS[is_peer][kin.index(system) % len(_COLOURS[is_peer])]
    paint = f'fill="none" stroke="{colour}" stroke-width="2"' if is_peer else f'fill="{colour}"'
    return f'<circle cx="{x}" cy="{y}" r="4" {paint}/>'


def draw(results: Results) -> str:
    rows, y = [], 24
    for group, names in results.groups().items():
        rows.append(_text(8, y + _ROW, group))
        for name in names:
            y += _ROW
            rows.append(_text(_LEFT - 12, y, name, "end"))
            rows.append(f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#eee"/>')
            for system in reversed(results.systems()):
                if ratio := results.speedup(name, system):
                    rows.append(_mark(results, system, _x(ratio), y))
            if any("failure" in results.entry(name, system) for system in results.systems()):
                rows.append(_text(_RIGHT + 8, y, "&#215;"))
        y += _ROW // 2
    frame = [_text(_x(1), 14, "Speed over the fastest peer: further right is faster", "middle")]
    for power in range(_LOWEST, _HIGHEST + 1):
        x, label = _x(2.0**power), f"{2**power}x" if power >= 0 else f"1/{2**-power}"
        frame.append(f'<path d="M{x} 30V{y}" stroke="{"#ddd" if power else "#000"}"/>')
        frame.append(_text(x, y + 12, label, "middle"))
    line = 24
    for system in results.systems():
        line += _ROW
        frame.append(_mark(results, system, _RIGHT + 36, line))
        frame.append(_text(_RIGHT + 46, line, SYSTEMS[results.device][system].label))
    if results.failures():
        frame.append(_text(_RIGHT + 32, line + _ROW, "&#215; a system failed"))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{max(y, line) + 28}" '
        'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>'
    )
    return "\n".join([opening, *frame, *rows, "</svg>\n"])
