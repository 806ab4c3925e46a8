"""The stage graph: the order in which stages run, and which of them run for a given set of inputs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from trackweave.core.errors import InputError, RecipeError
from trackweave.core.runtime.registry import Entry, kinds
from trackweave.core.runtime.stage import Phase


@dataclass(frozen=True)
class StageSpec:
    """A stage as a recipe describes it."""

    name: str
    use: str
    entry: Entry
    parameters: dict[str, Any]
    inputs: dict[str, str]
    """For each kind that it needs or wants, the stage that gives it."""
    costs: tuple["StageSpec", ...] = ()
    named_inputs: dict[str, str] = field(default_factory=dict)
    """The part of the wiring that the recipe spelt out."""

    @property
    def kind(self) -> str:
        return self.entry.kind

    @property
    def plugin(self) -> Any:
        """The stage's class."""
        return self.entry.target

    @property
    def base(self) -> Any:
        """Its kind's class, which says how stages of that kind take part."""
        return kinds()[self.kind]

    @property
    def is_chained(self) -> bool:
        """Whether it works on what the stage before it left, as rounds do."""
        return bool(self.base.phase >= Phase.ASSOCIATE and not self.base.on_demand)

    @property
    def sources(self) -> list[str]:
        """The stages that it, or one of its costs, reads from."""
        return list(dict.fromkeys(name for part in (self, *self.costs) for name in part.inputs.values()))

    def to_dict(self) -> dict[str, Any]:
        described = {"use": self.use} | (
            {} if self.kind == self.name or self.base.listed_under else {"kind": self.kind}
        )
        described |= {"inputs": self.named_inputs} if self.named_inputs else {}  # type: ignore[dict-item]
        return described | self.parameters | ({"costs": [cost.to_dict() for cost in self.costs]} if self.costs else {})


class Given(NamedTuple):
    """What the caller passed for a frame."""

    image: bool = False
    detections: bool = False
    warp: bool = False
    nothing_to_match: bool = False
    """There are no detections, so a round that lacks its inputs can sit the frame out."""
    fields: tuple[str, ...] = ()
    detected_fields: tuple[str, ...] | None = None
    """The fields that the detectors gave; None until they have run."""
    replaced: frozenset[str] = frozenset()
    """Stages whose results come from elsewhere, so that they need no inputs."""


def in_running_order(stages: Iterable[StageSpec]) -> dict[str, StageSpec]:
    """Sort stages by phase, but each after its inputs and the givers of its fields. Chains keep their order."""
    rank = {kind: index for index, kind in enumerate(kinds())}
    by_name = {stage.name: stage for stage in sorted(stages, key=lambda stage: rank[stage.kind])}
    earlier = {name: stage.sources for name, stage in by_name.items()}
    for name, stage in by_name.items():
        needed = {field for part in (stage, *stage.costs) for field in part.plugin.needs_fields}
        earlier[name] += [other for other in by_name if needed & set(by_name[other].plugin.gives_fields)]
    chain = [name for name, stage in by_name.items() if stage.is_chained]
    earlier[chain[0]] += [name for name, stage in by_name.items() if stage.kind == "detector"]
    for before, after in pairwise(chain):
        earlier[after].append(before)

    ordered: dict[str, StageSpec] = {}

    def visit(name: str, path: tuple[str, ...]) -> None:
        if name in path:
            cycle = " needs ".join(f"'{step}' ({by_name[step].use})" for step in (*path[path.index(name) :], name))
            raise RecipeError(f"the stages form a cycle: {cycle}")
        if name not in ordered:
            for source in earlier[name]:
                visit(source, (*path, name))
            ordered[name] = by_name[name]

    # A stage that is asked between frames, as a schedule is, must not pull those that it reads ahead of the detector.
    for stage in sorted(by_name.values(), key=lambda stage: not (stage.plugin.has_turn() or stage.base.on_demand)):
        visit(stage.name, ())
    return ordered


def is_supplied(stage: StageSpec, given: Given) -> bool:
    """Whether the caller passed what this stage would compute."""
    stand_in = stage.plugin.stand_in
    return {"detections": given.detections, "warp": given.warp}.get(stand_in, stand_in in given.fields)


def stages_to_run(stages: Mapping[str, StageSpec], given: Given) -> set[str]:
    """The names of the stages and costs that take part in a frame with these inputs."""
    return _Reachability(stages, given).running


def working_stages(stages: Mapping[str, StageSpec], given: Given) -> list[StageSpec]:
    """Those of `stages_to_run` that compute something, in running order."""
    running = stages_to_run(stages, given)
    return [stage for stage in stages.values() if stage.name in running and not is_supplied(stage, given)]


class _Reachability:
    def __init__(self, stages: Mapping[str, StageSpec], given: Given) -> None:
        self._stages, self._given = stages, given
        self.running: set[str] = set()
        for stage in stages.values():
            if stage.base.on_demand:
                continue
            if not (chain := self._blockage(stage)):
                self._include(stage)
            elif not (stage.base.phase == Phase.ASSOCIATE and given.nothing_to_match):
                raise InputError(self._complaint(chain))

    def _include(self, stage: StageSpec) -> None:
        self.running.add(stage.name)
        for source, _ in self._links(stage):
            if source.name not in self.running and not self._blockage(source):
                self._include(source)

    def _works(self, stage: StageSpec) -> bool:
        return not is_supplied(stage, self._given) and stage.name not in self._given.replaced

    def _links(self, stage: StageSpec) -> Iterator[tuple[StageSpec, bool]]:
        """What a stage reads from, and whether it can do without."""
        if self._works(stage):
            yield from ((self._stages[name], kind not in stage.plugin.needs) for kind, name in stage.inputs.items())
            yield from ((cost, cost.parameters["optional"]) for cost in stage.costs)
            fields = [field for field in stage.plugin.needs_fields if field not in self._given.fields]
            yield from ((giver, False) for field in fields for giver in self._givers(field))

    def _givers(self, field: str) -> list[StageSpec]:
        return [stage for stage in self._stages.values() if field in stage.plugin.gives_fields]

    def _lacks(self, stage: StageSpec) -> str | None:
        """The input that a stage itself needs and the frame does not have."""
        given = self._given
        if not self._works(stage):
            return None
        if "image" in stage.plugin.needs and not given.image:
            return "the image"
        if given.nothing_to_match or (not given.detections and given.detected_fields is None):
            return None  # no rows need a field, or a detector may still give it
        present = (*given.fields, *(given.detected_fields or ()))
        missing = [field for field in stage.plugin.needs_fields if field not in present and not self._givers(field)]
        return f"the field '{missing[0]}'" if missing else None

    def _blockage(self, stage: StageSpec) -> list[StageSpec]:
        """The chain of needs that leads from a stage to an input that was not passed."""
        if self._lacks(stage):
            return [stage]
        chains = (self._blockage(source) for source, optional in self._links(stage) if not optional)
        return next(([stage, *chain] for chain in chains if chain), [])

    def _complaint(self, chain: list[StageSpec]) -> str:
        lacking = self._lacks(chain[-1])
        stand_ins = [stage.plugin.stand_in for stage in chain if stage.plugin.stand_in]
        remedies = ["images" if lacking == "the image" else "it in fields", *stand_ins]
        needs = "".join(f"'{stage.name}' ({stage.use}), which needs " for stage in chain[1:])
        return (
            f"stage '{chain[0].name}' ({chain[0].use}) needs {needs}{lacking}, and this frame has none. "
            f"Pass {' or '.join(remedies)}, or choose a recipe that does without."
        )
