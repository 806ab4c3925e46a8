"""The scene's time, which follows the cameras' clocks as long as most of them agree."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from trackweave.core.runtime.validation import warn

_MOST_APART = 10.0  # seconds between a camera's time and the scene's
_SILENCE = 1.0  # seconds after which the other cameras count as gone
_HESITATION = 0.25  # seconds in which they may still make the same jump


@dataclass
class SceneClock:
    moments: int = 0
    start: float = 0.0
    time: float = 0.0
    shift: float = 0.0
    """Added to all cameras' times, so that the scene's never goes back."""
    skipped: int = 0
    """Calls since the last moment that had neither a frame nor a timestamp."""
    last: dict[str, float] = field(default_factory=dict)
    """Each camera's latest time."""
    strays: dict[str, list[float]] = field(default_factory=dict)
    """The cameras that are far from the scene's time. Each has its own and the scene's, as of when that last moved."""
    warned: list[str] = field(default_factory=list)

    def advance(self, times: Mapping[str, float]) -> float:
        """Take the times of a moment's frames, and return the seconds since the last one."""
        if not self.moments:
            self.time = sorted(times.values())[len(times) // 2]
            self.start = self.time = min(time for time in times.values() if time >= self.time - _MOST_APART)
        before, self.moments, self.skipped = self.time, self.moments + 1, 0
        self.last.update({name: time + self.shift for name, time in times.items()} if self.shift else times)
        current = [self.last[name] for name in times]
        if self.strays or max(current) - before > _MOST_APART or before - min(current) > _MOST_APART:
            self._settle(times)
            current = [self.last[name] for name in times if name not in self.strays]
        self.time = max([self.time, *current])
        return self.time - before

    def is_early(self, name: str) -> bool:
        """Whether a stray may just be the first camera back from a pause of them all."""
        is_new = self.moments > 1 and name not in self.warned
        return is_new and self.last[name] - self.strays[name][0] < _HESITATION

    def _settle(self, names: Mapping[str, float]) -> None:
        """Follow a jump if most cameras make it, or if the others have gone. Otherwise its camera strays."""
        for name in names:
            if abs(self.last[name] - self.time) <= _MOST_APART:
                self.strays.pop(name, None)
            elif self.strays.setdefault(name, [self.last[name], self.time])[1] != self.time:
                self.strays[name] = [self.last[name], self.time]
                self._warn(name)
        steady = sum(name not in self.strays and time >= self.time - _SILENCE for name, time in self.last.items())
        for name in [name for name in names if name in self.strays]:
            time = self.last[name]
            alike = [other for other in self.strays if abs(self.last[other] - time) <= _MOST_APART]
            if len(alike) > steady or time - self.strays[name][0] >= _SILENCE:
                behind = max(self.time - time, 0.0)
                self.shift, self.start, self.time = self.shift + behind, self.start + behind, time + behind
                self.last = {other: when + behind for other, when in self.last.items()}
                self.strays = {other: [when, self.time] for other, when in self.last.items() if other in names}
                self.strays = {other: at for other, at in self.strays.items() if other not in alike}
                return

    def _warn(self, name: str) -> None:
        if name not in self.warned:
            self.warned.append(name)
            apart = self.last[name] - self.time
            warn(
                f"the clock of camera '{name}' is {abs(apart):.4g} s {'ahead of' if apart > 0 else 'behind'} the "
                "scene's, so its positions are left out. If the clocks differ, give the camera an offset."
            )
