"""The stage graph: the order in which stages run, and which of them run for a given set of inputs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trackweave.core.errors import InputError, RecipeError
from trackweave.core.runtime.kinds import KINDS
from trackweave.core.runtime.registry import Entry

_DECIDING = ("motion", "association", "lifecycle", "postprocess")  # these run for their own sake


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
    def sources(self) -> list[str]:
        """The stages that it, or one of its costs, reads from."""
        return list(dict.fromkeys(name for part in (self, *self.costs) for name in part.inputs.values()))

    def to_dict(self) -> dict[str, Any]:
        described = {"use": self.use} | ({} if self.kind in (self.name, "cost") else {"kind": self.kind})
        described |= {"inputs": self.named_inputs} if self.named_inputs else {}  # type: ignore[dict-item]
        return described | self.parameters | ({"costs": [cost.to_dict() for cost in self.costs]} if self.costs else {})


class Given(NamedTuple):
    """What the caller passed for a frame."""

    image: bool = False
    detections: bool = False
    embeddings: bool = False
    warp: bool = False
    nothing_to_match: bool = False
    """There are no detections, so a round that lacks its inputs can sit the frame out."""


def in_running_order(stages: Iterable[StageSpec]) -> dict[str, StageSpec]:
    """Sort stages so that each follows its inputs, the rounds keep their order, and the lifecycle follows them."""
    rank = {kind: index for index, kind in enumerate(KINDS)}
    by_name = {stage.name: stage for stage in sorted(stages, key=lambda stage: rank[stage.kind])}
    earlier = {name: stage.sources for name, stage in by_name.items()}
    chain = [name for name, stage in by_name.items() if stage.kind == "detector" or stage.kind in _DECIDING[1:]]
    for before, after in zip(chain, chain[1:], strict=False):  # noqa: RUF007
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

    for name in by_name:
        visit(name, ())
    return ordered


def is_supplied(stage: StageSpec, given: Given) -> bool:
    """Whether the caller passed what this stage would compute."""
    if stage.kind == "appearance":
        return given.embeddings and stage.plugin.takes_embeddings
    return {"detector": given.detections, "camera": given.warp}.get(stage.kind, False)


def stages_to_run(stages: Mapping[str, StageSpec], given: Given) -> set[str]:
    """The names of the stages and costs that take part in a frame with these inputs."""

    def links(stage: StageSpec) -> Iterator[tuple[StageSpec, bool]]:
        """What a stage reads from, and whether it can do without."""
        if not is_supplied(stage, given):
            yield from ((stages[name], kind not in stage.plugin.needs) for kind, name in stage.inputs.items())
            yield from ((cost, cost.parameters["optional"]) for cost in stage.costs)

    def blockage(stage: StageSpec) -> list[StageSpec]:
        """The chain of needs that leads from a stage to an image that was not passed."""
        if "image" in stage.plugin.needs and not given.image and not is_supplied(stage, given):
            return [stage]
        chains = (blockage(source) for source, optional in links(stage) if not optional)
        return next(([stage, *chain] for chain in chains if chain), [])

    running: set[str] = set()

    def include(stage: StageSpec) -> None:
        running.add(stage.name)
        for source, _ in links(stage):
            if source.name not in running and not blockage(source):
                include(source)

    for stage in stages.values():
        if stage.kind == "detector" or stage.kind in _DECIDING:
            if not (chain := blockage(stage)):
                include(stage)
            elif not (stage.kind == "association" and given.nothing_to_match):
                raise InputError(_missing_image(chain))
    return running


def _missing_image(chain: list[StageSpec]) -> str:
    stand_ins = {"detector": "detections", "appearance": "embeddings"}
    others = [
        stand_ins[stage.kind]
        for stage in chain
        if stage.kind in stand_ins and is_supplied(stage, Given(detections=True, embeddings=True))
    ]
    needs = ", which needs ".join(f"'{stage.name}' ({stage.use})" for stage in chain[1:])
    return (
        f"stage '{chain[0].name}' ({chain[0].use}) needs {needs}{', which needs ' if needs else ''}the image, "
        f"and this frame has none. Pass {' or '.join(['images', *others])}, or choose a recipe that does without."
    )
