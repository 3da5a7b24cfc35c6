"""Samples, and their sums."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from .._errors import Json
from . import text
from .places import COMPILE, Place

MAX_ENTRIES = 128
SENT_PLACES, SENT_THREADS = 8, 4

Key = TypeVar("Key")
Thread = tuple[str, Place]  # Its name, and where it was.


class Sighting(NamedTuple):
    """A look at a thread other than the loop's. It stands for the time since the last such look."""

    thread: Thread
    seconds: float
    cpu: float


class Sample(NamedTuple):
    at: float
    seconds: float  # How much time it stands for.
    place: Place
    late: float = 0  # How much of that the sampler spent waiting to run.
    gc: float = 0
    cpu: float = 0  # The CPU seconds that the loop's thread used.
    launched: bool = False  # Whether a program was launched meanwhile, as far as we listened.
    others: tuple[Sighting, ...] = ()
    blind: float = 0  # The same as `late`, if that was one long wait.

    def is_compiling(self) -> bool:
        """Whether any thread that it saw was compiling."""
        return COMPILE in (self.place.kind, *(other.thread[1].kind for other in self.others))


class Tally:
    """Seconds, by where they went."""

    def __init__(self) -> None:
        self.seconds = self.late = self.blind = self.gc = self.loop_cpu = self.launching = 0.0
        self.places: dict[Place, float] = {}
        self.threads: dict[Thread, float] = {}
        self.cpu: dict[Thread, float] = {}

    def add(self, sample: Sample) -> None:
        self.seconds += sample.seconds
        self.late += sample.late
        self.blind += sample.blind
        self.gc += sample.gc
        self.loop_cpu += sample.cpu
        self.launching += sample.seconds * sample.launched
        _count(self.places, sample.place, sample.seconds)
        for other in sample.others:
            _count(self.threads, other.thread, other.seconds)
            _count(self.cpu, other.thread, other.cpu)

    def merge(self, other: "Tally", factor: float = 1) -> None:
        self.seconds += other.seconds * factor
        self.late += other.late * factor
        self.blind += other.blind * factor
        self.gc += other.gc * factor
        self.loop_cpu += other.loop_cpu * factor
        self.launching += other.launching * factor
        for place, seconds in other.places.items():
            _count(self.places, place, seconds * factor)
        for thread, seconds in other.threads.items():
            _count(self.threads, thread, seconds * factor)
            _count(self.cpu, thread, other.cpu.get(thread, 0) * factor)

    def scaled_to(self, seconds: float) -> "Tally":
        scaled = Tally()
        if self.seconds:
            scaled.merge(self, seconds / self.seconds)
        return scaled

    def seconds_in(self, *kinds: str) -> float:
        return sum(seconds for place, seconds in self.places.items() if place.kind in kinds)

    def leaders(self, usual: "Tally | None" = None) -> list[Place]:
        """The places, by how much they exceed the usual."""
        known = usual.places if usual else {}
        return sorted(self.places, key=lambda place: known.get(place, 0) - self.places[place])

    def to_json(self, usual: "Tally | None" = None) -> Json:
        fields = {
            "places": [self._place(place, usual) for place in self.leaders(usual)[:SENT_PLACES]],
            "threads": list(self._threads(usual)),
            "cpu_ms": text.ms(self.loop_cpu),
            "usual_cpu_ms": usual and text.ms(usual.loop_cpu),
            "gc_ms": text.ms(self.gc),
            "late_ms": text.ms(self.late),
            "blind_ms": text.ms(self.blind),
        }
        return {name: value for name, value in fields.items() if value}

    def _place(self, place: Place, usual: "Tally | None") -> Json:
        fields = {**place.to_json(), "ms": text.ms(self.places[place])}
        return {**fields, "usual_ms": text.ms(usual.places.get(place, 0))} if usual else fields

    def _threads(self, usual: "Tally | None") -> Iterable[Json]:
        def weight(tally: Tally | None, thread: Thread) -> float:
            return tally.threads.get(thread, 0) + tally.cpu.get(thread, 0) if tally else 0

        ranked = sorted(self.threads, key=lambda t: weight(usual, t) - weight(self, t))
        for thread in ranked[:SENT_THREADS]:
            name, place = thread
            fields = {**place.to_json(), "thread": text.thread_name(name)}
            fields["ms"] = text.ms(min(self.threads[thread], self.seconds))
            fields["cpu_ms"] = text.ms(min(self.cpu.get(thread, 0), self.seconds))
            if usual:
                fields["usual_ms"] = text.ms(usual.threads.get(thread, 0))
                fields["usual_cpu_ms"] = text.ms(usual.cpu.get(thread, 0))
            yield fields


def _count(sums: dict[Key, float], key: Key, seconds: float) -> None:
    """A full table makes room by forgetting its least."""
    if key not in sums and len(sums) >= MAX_ENTRIES:
        del sums[min(sums, key=sums.__getitem__)]
    sums[key] = sums.get(key, 0) + seconds
