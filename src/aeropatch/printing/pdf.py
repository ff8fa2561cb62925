"""A small drawing surface over pikepdf. Millimetres run right and down from a page's top left."""

import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pikepdf
from pikepdf import Name
from PIL import ImageCms

from aeropatch.files import atomic_path
from aeropatch.patch import Picture

POINTS_PER_MM = 72 / 25.4
MAX_PAGE_MM = 5080
"""PDF's 14,400 points. `UserUnit` goes further, but software that ignores it prints too small."""
Point = tuple[float, float]
Color = tuple[float, float, float]
BLACK: Color = (0, 0, 0)


class Rect(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def fitting(self, width: float, height: float) -> float:
        """The largest factor by which something of this size fits inside."""
        return min(self.width / width, self.height / height)


class Document:
    def __init__(self, title: str) -> None:
        self.pdf = pikepdf.new()
        self.pdf.docinfo[Name.Title] = title
        self.pdf.Root.ViewerPreferences = pikepdf.Dictionary(PrintScaling=Name("/None"))
        profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        self.srgb = pikepdf.Array([Name.ICCBased, self.pdf.make_stream(profile, N=3)])
        self._bookmarks: list[pikepdf.OutlineItem] = []

    @contextmanager
    def page(self, size_mm: Point, bookmark: str, trim: Rect | None = None) -> Iterator["Page"]:
        """Add a page, with what the block draws on it."""
        page = Page(self, size_mm[1])
        yield page
        whole = page.box(Rect(0, 0, *size_mm))
        font = {"/Type": Name.Font, "/Subtype": Name.Type1, "/BaseFont": Name.Helvetica}
        entries = pikepdf.Dictionary(
            Type=Name.Page,
            MediaBox=whole,
            TrimBox=page.box(trim) if trim else whole,
            Contents=self.pdf.make_stream("\n".join(page.operations).encode()),
            Resources={
                "/XObject": page.images,
                "/Font": {"/Sans": font | {"/Encoding": Name.WinAnsiEncoding}},
                "/ColorSpace": {"/sRGB": self.srgb},
            },
        )
        self._bookmarks.append(pikepdf.OutlineItem(bookmark, len(self._bookmarks)))
        self.pdf.pages.append(pikepdf.Page(entries))

    def save(self, path: Path) -> None:
        with self.pdf.open_outline() as outline:
            outline.root.extend(self._bookmarks)
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            self.pdf.save(file, min_version="1.6")

    def image(self, picture: Picture) -> pikepdf.Stream:
        image = self._samples(picture[..., :3], self.srgb)
        if picture[..., 3].min() < 255:
            image.SMask = self._samples(picture[..., 3], Name.DeviceGray)
        return image

    def _samples(self, samples: Picture, color_space: pikepdf.Object) -> pikepdf.Stream:
        return self.pdf.make_stream(
            zlib.compress(samples.tobytes()),
            Type=Name.XObject,
            Subtype=Name.Image,
            Width=samples.shape[1],
            Height=samples.shape[0],
            ColorSpace=color_space,
            BitsPerComponent=8,
            Filter=Name.FlateDecode,
        )


class Page:
    def __init__(self, document: Document, height_mm: float) -> None:
        self._document, self._height_mm = document, height_mm
        self.images: dict[str, pikepdf.Stream] = {}
        self.operations: list[str] = []
        self._add(POINTS_PER_MM, 0, 0, -POINTS_PER_MM, 0, height_mm * POINTS_PER_MM, "cm")

    def box(self, rect: Rect) -> list[float]:
        """As PDF states a page's boxes: two corners, in points from the bottom left."""
        corners = (rect.left, self._height_mm - rect.bottom, rect.right, self._height_mm - rect.top)
        return [round(value * POINTS_PER_MM, 4) for value in corners]

    def lines(self, segments: Iterable[tuple[float, ...]], width_mm: float = 0.2) -> None:
        """Black lines, each as x, y of one end and x, y of the other."""
        self._add(width_mm, "w")
        for segment in segments:
            self._add(*segment[:2], "m", *segment[2:], "l S")

    def frame(self, rect: Rect, width_mm: float = 0.2) -> None:
        self._add(width_mm, "w", *rect, "re S")

    def fill(self, rect: Rect, color: Color) -> None:
        self._add("q /sRGB cs", *color, "sc", *rect, "re f Q")

    def text(self, left: float, baseline: float, text: str, size_mm: float = 3) -> None:
        """Helvetica has only Western letters. Others show as ?, and in full in the bookmarks."""
        encoded = text.encode("cp1252", errors="replace").hex()
        self._add("BT /Sans", size_mm, "Tf 1 0 0 -1", left, baseline, f"Tm <{encoded}> Tj ET")

    def picture(self, picture: Picture, rect: Rect) -> None:
        name = f"/Picture{len(self.images)}"
        self.images[name] = self._document.image(picture)
        self._add("q", rect.width, 0, 0, -rect.height, rect.left, rect.bottom, f"cm {name} Do Q")

    @contextmanager
    def clipped(self, rect: Rect) -> Iterator[None]:
        self._add("q", *rect, "re W n")
        yield
        self._add("Q")

    @contextmanager
    def moved(self, origin: Point, angle_deg: float = 0) -> Iterator[None]:
        """Draw around another origin, turned clockwise."""
        cosine, sine = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
        self._add("q", cosine, sine, -sine, cosine, *origin, "cm")
        yield
        self._add("Q")

    def _add(self, *parts: float | str) -> None:
        self.operations.append(" ".join(p if isinstance(p, str) else f"{p:.6f}" for p in parts))
