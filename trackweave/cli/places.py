"""`--line`, `--zone` and `--speed`, which are short for analysis stages."""

from typing import Annotated, Any

from typer import Option

from trackweave.core.errors import InputError

LinesOption = Annotated[
    list[str] | None,
    Option("--line", metavar="NAME=X1,Y1,X2,Y2", help="Count what crosses this line; may be repeated. See `grid`."),
]
ZonesOption = Annotated[
    list[str] | None,
    Option("--zone", metavar="NAME=X1,Y1,X2,Y2,X3,Y3...", help="Count and time visits to this area; may be repeated."),
]
SpeedOption = Annotated[bool, Option("--speed", help="Measure speeds: in pixels a second, or in metres with --ground.")]
GroundOption = Annotated[
    str | None,
    Option(metavar="X1,Y1,...,X4,Y4=A,B", help="A rectangle on the ground: its corners, and its sides in metres."),
]


def analysis_options(
    lines: list[str] | None, zones: list[str] | None, speed: bool = False, ground: str | None = None
) -> dict[str, Any]:
    """As `Settings.of` takes them."""
    points, _, metres = (ground or "").partition("=")
    if ground and not metres:
        raise InputError(f"--ground {ground}: give four corners and the sides in metres, as in 0,9,9,9,7,2,2,2=3.5,20")
    on_ground = {"points": points, "metres": metres} if ground else None
    return {"lines": _by_name("line", lines), "zones": _by_name("zone", zones), "speed": on_ground or speed}


def _by_name(use: str, texts: list[str] | None) -> dict[str, str]:
    named: dict[str, str] = {}
    for number, text in enumerate(texts or [], 1):
        name, _, points = text.rpartition("=")
        name = name.strip() or f"{use}{number}"
        if name in named:
            raise InputError(f"two of --{use} are called '{name}'")
        named[name] = points
    return named
