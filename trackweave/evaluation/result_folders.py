"""Another tracker's results, which take part in a comparison as a variant."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from trackweave.core.errors import InputError
from trackweave.core.recipe.resolve import RecipeSource
from trackweave.core.runtime.registry import registry
from trackweave.evaluation.data_sets import part_for
from trackweave.evaluation.label_files import box_files
from trackweave.evaluation.results import load_results
from trackweave.evaluation.sequence import SequenceTruth
from trackweave.evaluation.truth import Truth
from trackweave.io.boxes import BoxTable, read_boxes
from trackweave.io.formats.sequences import ByVideo
from trackweave.io.secrets import shown
from trackweave.io.sources import Clip, holds_boxes

RECIPE_SUFFIXES = (".yaml", ".yml", ".json")


def names_results(source: RecipeSource) -> bool:
    """Whether this is a folder or a file of tracks. A recipe's name is a recipe, whatever folders there are."""
    if not isinstance(source, str | os.PathLike):
        return False
    if isinstance(source, str) and "recipe" in registry().kinds_of(source):
        return False
    path = Path(source).expanduser()
    if path.is_dir():
        return True
    if path.suffix.lower() in RECIPE_SUFFIXES:
        return False
    return holds_boxes(path) or (not path.exists() and path.name != os.fspath(source))


@dataclass(frozen=True)
class ResultFolder:
    path: Path
    """A folder with a file for each sequence or a folder for each set; a file; or a path inside each sequence."""
    first_frame: int | None = None
    _listings: dict[Path, ByVideo[Path]] = field(default_factory=dict, compare=False, repr=False)

    def file_for(self, data_set: str, sequence: Clip) -> Path:
        if self.path.is_dir():
            folder = part_for(self.path, data_set)
            if folder not in self._listings:
                self._listings[folder] = ByVideo(box_files(folder).items())
            if len(fitting := self._listings[folder].fitting(sequence.name)) == 1:
                return fitting[0]
            raise InputError(f"there is no {sequence.name}.txt in {folder} or {self.path / data_set}")
        places = [self.path, *([sequence.folder / self.path] if sequence.folder else [])]
        if file := next(filter(Path.is_file, places), None):
            return file
        raise InputError(f"there is no recipe and there are no results at {shown(self.path)}")

    def read(self, data_set: str, sequence: Clip, labels: SequenceTruth | None) -> BoxTable:
        file = self.file_for(data_set, sequence)
        if labels is None:
            return read_boxes(file, first_frame=self.first_frame, sequence=sequence.name)
        try:
            return load_results(file, Truth(labels.protocol, {sequence.name: labels}), self.first_frame)[sequence.name]
        except InputError as error:  # here, `eval`'s option of that name is about the detections
            raise InputError(str(error).replace("--first-frame", "--results-first-frame")) from None
