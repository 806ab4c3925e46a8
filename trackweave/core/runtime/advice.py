"""Notices when the detector's scores do not fit the recipe's thresholds."""

from trackweave.core.data.detections import SCORE_TOLERANCE
from trackweave.core.runtime.assembly import Assembly
from trackweave.core.runtime.validation import HIGHEST, LOWEST, VALID, warn

ENOUGH_DETECTIONS = 50
_NEAR_THE_CUT = 0.15  # scores that begin further above a round's range are just confident, not cut off


def advise_on_scores(assembly: Assembly, births: int, final: bool) -> bool:
    """Warn if the scores so far leave the recipe, or one of its rounds, with nothing. Returns whether it can tell."""
    lowest, highest, count = assembly.intake.totals[[LOWEST, HIGHEST, VALID]]
    if count < (1 if final else ENOUGH_DETECTIONS):
        return False
    lifecycle = assembly.only("lifecycle")
    if births == 0 and highest < lifecycle.birth_score - SCORE_TOLERANCE:
        warn(
            f"no track has started: the highest score so far is {highest:.3g}, and {lifecycle.name}.birth_score is "
            f"{lifecycle.birth_score:g}. Lower it, or give the detector's own range as score_range."
        )
    for spec in assembly.recipe.of_kind("association"):
        limit = spec.parameters["max_score"]
        if limit and count >= ENOUGH_DETECTIONS and -SCORE_TOLERANCE <= lowest - limit < _NEAR_THE_CUT:
            warn(
                f"round '{spec.name}' takes scores from {spec.parameters['min_score']:g} to {limit:g}, but the lowest "
                f"so far is {lowest:.3g}. If the detector is cut there, lower its threshold: weak detections carry "
                "tracks through occlusions."
            )
    return True
