"""Draws saker's rates as SVG, each as a multiple of the fastest peer's, with a panel for each disk."""

import math

Panel = dict[str, dict[str, float]]  # Multiples, by workload and then by contender.

BARS = {"saker, memcache": "#2563eb", "saker, resp": "#93c5fd"}
LEFT, TOP, ROW, BAR, PANEL, GAP = 90, 62, 30, 11, 330, 50


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style and " " + style}>{words}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR}" fill="{colour}"/>'


def draw_panel(left: float, title: str, panel: Panel, workloads: list[str], most: int) -> list[str]:
    unit, bottom = PANEL / most, TOP + len(workloads) * ROW
    parts = [text(left, TOP - 16, title, 'font-weight="bold"')]
    for multiple in range(1, most + 1, math.ceil(most / 10)):
        x, colour = left + multiple * unit, "#d1d5db" if multiple > 1 else "#6b7280"
        parts.append(f'<path d="M{x:.0f} {TOP - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x, bottom + 16, f"{multiple}x", 'text-anchor="middle"'))
    for row, workload in enumerate(workloads):
        for place, (contender, ratio) in enumerate(panel.get(workload, {}).items()):
            y = TOP + row * ROW + place * BAR
            parts.append(bar(left, y, ratio * unit, BARS[contender]))
            parts.append(text(left + ratio * unit + 4, y + BAR - 2, f"{ratio:.1f}", 'font-size="10"'))
    return parts


def draw(panels: dict[str, Panel]) -> str:
    """The panels, by their titles, share one scale."""
    workloads = list(dict.fromkeys(workload for panel in panels.values() for workload in panel))
    most = math.ceil(max(max(row.values()) for panel in panels.values() for row in panel.values()))
    width, height = LEFT + len(panels) * (PANEL + GAP), TOP + len(workloads) * ROW + 30
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12" fill="#1f2937">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for place, (contender, colour) in enumerate(BARS.items()):
        parts += [bar(LEFT + place * 130, 12, BAR, colour), text(LEFT + place * 130 + 16, 22, contender)]
    parts.append(text(LEFT + len(BARS) * 130, 22, "1x is the fastest peer"))
    for row, workload in enumerate(workloads):
        parts.append(text(LEFT - 8, TOP + row * ROW + 15, workload, 'text-anchor="end"'))
    for place, (title, panel) in enumerate(panels.items()):
        parts += draw_panel(LEFT + place * (PANEL + GAP), title, panel, workloads, most)
    return "\n".join([*parts, "</svg>\n"])
