"""Opening whatever a user calls a source as a list of sequences."""

import hashlib
import math
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Protocol

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io.box_table import ReadOptions
from trackweave.io.formats import format_of_suffix
from trackweave.io.formats.yolo import holds_frames
from trackweave.io.frames import DEFAULT_FPS, SourceFrame
from trackweave.io.images import IMAGE_SUFFIXES, Images, list_folder, list_images
from trackweave.io.secrets import redact, shown
from trackweave.io.seqinfo import SeqInfo
from trackweave.io.sidecar import sidecar_path

_VIDEO_SUFFIXES = """.264 .265 .3g2 .3gp .asf .avi .dav .divx .dv .f4v .flv .h264 .h265 .hevc .ivf .m1v .m2t .m2ts .m2v
.m4v .mjpeg .mjpg .mkv .mod .mov .mp4 .mpe .mpeg .mpg .mts .mxf .nut .ogg .ogv .qt .rm .rmvb .ts .vob .webm .wmv .y4m"""
VIDEO_SUFFIXES = frozenset(_VIDEO_SUFFIXES.split())
PLAYLIST_SUFFIXES = frozenset({".ffconcat", ".m3u", ".m3u8", ".mpd", ".sdp"})  # text, but not boxes
STREAM_SCHEMES = ("http", "https", "rtmp", "rtmps", "rtsp", "rtsps", "tcp", "udp")
SEQUENCE_MARKS = ("seqinfo.ini", "img1", "det/det.txt", "gt/gt.txt")
HOMOGRAPHY, OFFSET = "homography.txt", "offset.txt"  # in a camera's folder, or the ending of a file beside its video

Source = str | PathLike | int


class Footage(Protocol):
    """The pixels of a sequence: a video, images, a stream or a camera."""

    @property
    def fps(self) -> float: ...
    @property
    def size(self) -> tuple[int, int]: ...
    @property
    def length(self) -> int | None: ...
    @property
    def files(self) -> tuple[Path, ...]: ...
    def frames(self) -> Iterator[SourceFrame]: ...
    def moments(self) -> Iterator[SourceFrame]: ...


@dataclass(frozen=True)
class Clip:
    """One run of frames and the files that belong to it. It holds nothing open, and can be pickled."""

    name: str
    origin: str
    """The path or address that it was opened from, without passwords."""
    fps: float = DEFAULT_FPS
    length: int | None = None
    size: tuple[int, int] | None = None
    """Width and height."""
    footage: Footage | None = None
    constant_rate: bool = False
    """Whether `fps` overrules the footage's own times."""
    live: bool = False
    folder: Path | None = None
    detections: Path | None = None
    truth: Path | None = None
    warps: Path | None = None
    """Its gmc.txt."""
    class_names: Path | None = None
    among: int = 1
    """How many sequences were opened together with it, itself included."""

    @property
    def aliases(self) -> list[str]:
        """What a file of several videos may call it. A sequence folder's `video.mp4` also goes by the folder's name."""
        return [self.name, Path(self.origin).absolute().parent.name] if self.name == "video" else [self.name]

    @property
    def read_options(self) -> ReadOptions:
        """What a reader needs to know to put boxes on this clip."""
        images = self.footage.files if isinstance(self.footage, Images) else ()
        names = {number: image.name for number, image in enumerate(images, 1)}
        return ReadOptions(image_size=self.size, image_names=names, sequence=self.name, length=self.length)

    def frames(self, pixels: bool = True) -> Iterator[SourceFrame]:
        """Yield each frame. With `pixels=False`, or without footage, nothing is decoded and `image` is None."""
        if self.footage is None:
            return (SourceFrame(index + 1, index / self.fps) for index in range(self.length or 0))
        frames = self.footage.frames() if pixels else self.footage.moments()
        if self.constant_rate:
            return (SourceFrame(frame.number, (frame.number - 1) / self.fps, frame.image) for frame in frames)
        return frames

    def at_rate(self, fps: float) -> "Clip":
        if not 0 < fps < math.inf:
            raise InputError(f"{self.origin}: the frame rate must be above 0, not {fps}")
        return replace(self, fps=fps, constant_rate=not self.live)

    def inputs(self, pixels: bool = True) -> list[Path]:
        """List the files that tracking may read. Truth is not among them."""
        footage = self.footage.files if self.footage and pixels else ()
        embeddings = self.detections and self.detections.parent / f"{self.detections.stem}.emb.npy"
        listed = filter(None, [*footage, self.detections, embeddings, self.warps, self.class_names])
        return [file for path in listed for file in (list_folder(path) if path.is_dir() else [path]) if file.is_file()]

    def belongings(self) -> list[Path]:
        """List the files that no output may replace: the inputs, the labels and seqinfo.ini."""
        own = [self.folder / "seqinfo.ini", *self.folder.glob("gt/*")] if self.folder else []
        return [*self.inputs(), *own]

    def fingerprint(self, pixels: bool = True) -> str:
        """Hash the rate, the length, the size and the content of `inputs`, wherever those files lie."""
        return fingerprint(self.inputs(pixels), f"{float(self.fps)} {self.length} {self.size}")


def fingerprint(files: Iterable[Path], facts: str = "") -> str:
    digest = hashlib.sha256(facts.encode())
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"


def open_source(source: Source, *, fps: float | None = None, patience: float | None = None) -> list[Clip]:
    """Open a video, an image folder, a sequence folder, a folder of those, a detections file, a camera or a URL.

    `fps` overrules the source's own rate. `patience` is how many seconds a live source may stay silent.
    """
    text = str(source)
    if re.match(r"\w{2,}://", text):
        sequences = [_open_url(text, patience)]
    elif isinstance(source, int) or (re.fullmatch("[0-9]{1,3}", text) and not Path(text).exists()):
        sequences = [_open_camera(int(text), patience)]
    else:
        sequences = _open_path(Path(text).expanduser())
    return sequences if fps is None else [sequence.at_rate(fps) for sequence in sequences]


def holds_boxes(path: Path) -> bool:
    """Whether the suffix is that of a format of detections, built in or from a plugin."""
    if f".{path.name}".endswith((f".{HOMOGRAPHY}", f".{OFFSET}")):
        return False
    return path.suffix.lower() == ".tsv" or bool(path.suffix and format_of_suffix("reader", path))


def _open_url(url: str, patience: float | None) -> Clip:
    from trackweave.io.streams import Live, open_url

    origin = redact(url)
    scheme, _, place = origin.partition("://")
    if scheme.lower() not in STREAM_SCHEMES:
        raise InputError(f"{origin}: a stream's address starts with one of {', '.join(STREAM_SCHEMES)}")
    footage = open_url(url, patience)
    name = "-".join(re.findall(r"[\w.]+", place))[:100] or "stream"
    return replace(_filmed(name, origin, footage), live=isinstance(footage, Live))


def _open_camera(index: int, patience: float | None) -> Clip:
    from trackweave.io.streams import open_camera

    return replace(_filmed(f"camera-{index}", str(index), open_camera(index, patience)), live=True)


def _open_path(path: Path) -> list[Clip]:
    if not path.exists():
        raise InputError(f"{shown(path)}: no such file or folder")
    if not path.is_dir():
        return [_open_file(path)]
    if is_sequence_folder(path):
        return [_open_sequence_folder(path)]
    if sequences := _open_contents(path):
        return sequences
    raise InputError(f"{path} holds no images, videos, detections or sequence folders")


def _open_contents(folder: Path) -> list[Clip]:
    children = list_folder(folder)
    sequences = [child for child in children if is_sequence_folder(child)]
    albums = [child for child in children if child.is_dir() and child not in sequences and list_images(child)]
    videos = [child for child in children if child.suffix.lower() in VIDEO_SUFFIXES and child.is_file()]
    # One that `--video` drew is a result, and one that is named after a sequence folder shows it again.
    repeats = [video for video in videos if sidecar_path(video).exists() or video.with_suffix("") in sequences]
    clips = [_open_sequence_folder(child) for child in sequences]
    clips += [_open_file(video) for video in videos if video not in repeats]
    images = list_images(folder)
    if not sequences and len(images) > 1 and all(len(images) >= (clip.length or math.inf) for clip in clips):
        _warn_of_left_out(folder, [video.name for video in videos])  # at most a video made from these images
        return [_open_images(folder)]
    if clips:
        loose = [f"{len(images):,} images"] if len(images) > len(clips) else []
        _warn_of_left_out(folder, [*(child.name for child in repeats + albums), *loose])
        return clips
    if videos or images:
        return [_open_file(video) for video in videos] or [_open_images(folder)]
    if albums:
        return [_open_images(child) for child in albums]
    if holds_frames(folder):
        return [Clip(folder.resolve().name, str(folder), detections=folder)]
    return [_open_file(child) for child in children if holds_boxes(child) and child.name != "classes.txt"]


def _warn_of_left_out(folder: Path, names: list[str]) -> None:
    if names:
        message = f"{folder}: left out {', '.join(names)[:200]}. To use one, give it as a source of its own."
        warnings.warn(message, TrackweaveWarning, stacklevel=2)


def _open_file(path: Path) -> Clip:
    if holds_boxes(path) or _is_other_text(path):
        return Clip(path.stem, str(path), detections=path)
    return _filmed(path.stem, str(path), _footage_of(path))


def _is_other_text(path: Path) -> bool:
    """Whether a file with a suffix that we do not know, such as det.dat, is text, which no video is."""
    if path.suffix.lower() in VIDEO_SUFFIXES | IMAGE_SUFFIXES | PLAYLIST_SUFFIXES or not path.is_file():
        return False
    with path.open("rb") as file:
        return not re.search(rb"[\x00-\x08]", file.read(4096))


def _open_images(folder: Path) -> Clip:
    return replace(_filmed(folder.resolve().name, str(folder), Images(list_images(folder))), folder=folder)


def is_sequence_folder(path: Path) -> bool:
    is_camera = (path / HOMOGRAPHY).is_file() and any(file.suffix in VIDEO_SUFFIXES for file in path.glob("video.*"))
    return is_camera or (path.is_dir() and any((path / mark).exists() for mark in SEQUENCE_MARKS))


def _open_sequence_folder(folder: Path) -> Clip:
    name = folder.resolve().name
    info = SeqInfo(folder / "seqinfo.ini")
    footage = _footage_in(folder, info.text("imDir") or "img1")
    sequence = _filmed(name, str(folder), footage) if footage else Clip(name, str(folder))
    length = int(info.number("seqLength") or 0)
    if isinstance(footage, Images) and footage.length < length:
        _refuse_gaps(footage.files)
    sequence = replace(
        sequence,
        length=sequence.length or length or None,
        size=sequence.size or info.size,
        folder=folder,
        detections=_first_file(folder / "det" / "det.txt"),
        truth=_first_file(folder / "gt" / "gt.txt"),
        warps=_first_file(folder / "gmc.txt"),
        class_names=_first_file(
            folder / "classes.txt", folder / "gt" / "labels.txt", folder.resolve().parent / "classes.txt"
        ),
    )
    return sequence.at_rate(fps) if (fps := info.number("frameRate")) else sequence


def _refuse_gaps(images: tuple[Path, ...]) -> None:
    """Frames are counted by position, so each image after a missing one would get another frame's boxes."""
    for number, image in enumerate(images, 1):
        if images[0].stem.lstrip("0") == "1" and image.stem.isdecimal() and int(image.stem) > number:
            raise InputError(
                f"{image.parent} has no image for frame {number}, so {image.name} and those after it would be tracked "
                "as the wrong frames. Restore it or, if the boxes skip it too, correct seqLength in seqinfo.ini."
            )


def _filmed(name: str, origin: str, footage: Footage) -> Clip:
    return Clip(name, origin, footage.fps, footage.length, footage.size, footage)


def _footage_in(folder: Path, image_folder: str) -> Footage | None:
    if (folder / image_folder).is_dir() and (images := list_images(folder / image_folder)):
        return Images(images)
    video = _first_file(*(folder / f"video{suffix}" for suffix in [".mp4", *sorted(VIDEO_SUFFIXES)]))
    return _footage_of(video) if video else None


def _footage_of(path: Path) -> Footage:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Images((path,))
    from trackweave.io.video import Video

    return Video.open(path)


def _first_file(*paths: Path) -> Path | None:
    return next(filter(Path.is_file, paths), None)
