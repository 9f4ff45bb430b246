"""The loss over the steps, as SVG."""

import math
from collections.abc import Sequence

_LEFT, _TOP, _WIDTH, _HEIGHT = 60, 30, 540, 300
_LEAST_LOSS = 1e-9
_STEP_MARKS = 4


def loss_plot(losses: Sequence[float], steps_each: int, steps: int) -> str:
    """Each loss is the mean of `steps_each` steps. The scale is logarithmic."""
    logs = [math.log10(max(loss, _LEAST_LOSS)) for loss in losses]
    low, high = math.floor(min(logs, default=0)), math.floor(max(logs, default=0)) + 1

    def x(step: float) -> float:
        return _LEFT + _WIDTH * min(step / steps, 1)

    def y(log: float) -> float:
        return _TOP + _HEIGHT * (high - log) / (high - low)

    points = " ".join(f"{x(n * steps_each):.1f},{y(log):.1f}" for n, log in enumerate(logs, 1))
    decades = (
        f'<path d="M{_LEFT} {y(power):.1f}h{_WIDTH}" stroke="#ddd"/>'
        f'<text x="{_LEFT - 8}" y="{y(power) + 4:.1f}" text-anchor="end">{10.0**power:g}</text>'
        for power in range(low, high + 1)
    )
    marks = (
        f'<text x="{x(step):.1f}" y="{y(low) + 20}" text-anchor="middle">{step:,}</text>'
        for step in {steps * mark // _STEP_MARKS for mark in range(_STEP_MARKS + 1)}
    )
    return "\n".join(
        [
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 365" font-size="12" '
            'font-family="sans-serif"><rect width="640" height="365" fill="#fff"/>',
            f'<text x="{_LEFT}" y="18" font-weight="bold">Training loss by step</text>',
            *decades,
            *marks,
            f'<polyline points="{points}" fill="none" stroke="#06c"/></svg>\n',
        ]
    )
