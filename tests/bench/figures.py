"""A measured figure, its target, and the Markdown table that shows them."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median, quantiles

HEADER = """\
| Row | Figure | pathprof | Baseline | Ratio | Target | Result |
|---|---|---|---|---|---|---|"""


@dataclass
class Target:
    text: str
    holds: Callable[[float, float | None], bool]  # Takes our median and the baseline's.


def at_most(limit):
    return Target(f"≤ {limit} UNIT", lambda ours, _: ours <= limit)


def at_most_more(limit):
    return Target(f"≤ baseline + {limit} UNIT", lambda ours, base: ours <= base + limit)


def ratio_at_most(limit):
    return Target(f"ratio ≤ {limit}", lambda ours, base: ours <= limit * base)


def ratio_at_least(limit):
    return Target(f"ratio ≥ {limit}", lambda ours, base: ours >= limit * base)


def times_faster(factor):
    return Target(f"ratio ≤ 1/{factor}", lambda ours, base: ours * factor <= base)


EQUAL = Target("equal", operator.eq)
NONE = Target("none", lambda *_: True)  # For a figure that only puts another in context.


@dataclass
class Figure:
    """`ours` and `baseline` are samples, and the target judges their medians."""

    what: str
    unit: str
    ours: Sequence[float]
    target: Target
    baseline: Sequence[float] = ()
    baseline_is: str = ""

    @property
    def met(self):
        return self.target.holds(median(self.ours), self._base)

    def line(self, row):
        cells = [
            f"`{row}`",
            self.what,
            self._samples(self.ours),
            f"{self._samples(self.baseline)}: {self.baseline_is}" if self.baseline else "",
            self._ratio(),
            self.target.text.replace("UNIT", self.unit),
            "" if self.target is NONE else "met" if self.met else "**MISS**",
        ]
        return f"| {' | '.join(cells)} |"

    @property
    def _base(self):
        return median(self.baseline) if self.baseline else None

    def _ratio(self):
        ours, base = median(self.ours), self._base
        if not base:
            return ""
        if 0.95 < ours / base < 1.05:  # Some targets are a percent from 1.
            return f"{ours / base:.3f}"
        return f"1/{_number(base / ours)}" if 0 < ours < base / 5 else _number(ours / base)

    def _samples(self, samples):
        """The median, then the range: all of a few samples, or the middle 80% of many."""
        text = f"{_number(median(samples))} {self.unit}".rstrip()
        ordered = sorted(samples) if len(samples) < 20 else quantiles(samples, n=10)
        low, high = _number(ordered[0]), _number(ordered[-1])
        return text if low == high else f"{text} ({low} to {high})"


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
