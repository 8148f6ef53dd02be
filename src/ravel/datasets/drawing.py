"""Drawing one view of a figure for the drawn set."""

import random
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageEnhance, ImageOps

SIZE = (160, 256)
_SCALE = 4.8  # canvas pixels to a unit; the figure lives on a grid of 100 by 160 units

COLOURS = {
    "black": "#222226",
    "white": "#f6f6f2",
    "grey": "#8b8d92",
    "red": "#d42a2a",
    "blue": "#2a5cd0",
    "green": "#2a9a44",
    "yellow": "#f4d323",
    "purple": "#7b37ad",
    "pink": "#f592bd",
    "brown": "#76471f",
    "orange": "#f5831a",
    "blonde": "#e9c862",
}
_SETTINGS = {  # above and below the horizon
    "park": ("#c5e4f7", "#8cc47c"),
    "street": ("#d3dae2", "#9d9ea3"),
    "beach": ("#aadcf7", "#efdfae"),
    "room": ("#e8dfd0", "#b99a74"),
}


@dataclass(frozen=True)
class Figure:
    """The appearance of one drawn person.

    An optional thing holds its colour, or None if it is absent. `tone` is the skin's, which varies
    and is never described.
    """

    top: str
    top_colour: str
    pattern: str
    lower: str
    lower_colour: str
    hair: str
    hair_colour: str
    footwear: str
    footwear_colour: str
    hat: str | None
    scarf: str | None
    backpack: str | None
    handbag: str | None
    umbrella: str | None
    glasses: bool
    beard: bool
    belt: bool
    watch: bool
    dog: bool
    setting: str
    tone: str


class _Pen:
    """A pen that draws in grid units, with the figure shifted and scaled."""

    def __init__(self, image: Image.Image, zoom: float = 1, dx: float = 0, dy: float = 0) -> None:
        self._draw, self._zoom, self._dx, self._dy = ImageDraw.Draw(image), zoom, dx, dy

    def _at(self, units: tuple[float, ...]) -> list[float]:
        centre, shift = (50, 80), (self._dx, self._dy)
        return [
            ((u - centre[i % 2]) * self._zoom + centre[i % 2] + shift[i % 2]) * _SCALE
            for i, u in enumerate(units)
        ]

    def shape(self, colour: str, *points: float) -> None:
        self._draw.polygon(self._at(points), COLOURS.get(colour, colour), "#303030", 2)

    def box(self, colour: str, *corners: float, radius: float = 0) -> None:
        fill = COLOURS.get(colour, colour)
        self._draw.rounded_rectangle(self._at(corners), radius * _SCALE, fill, "#303030", 2)

    def oval(self, colour: str | None, *corners: float, rim: int = 2) -> None:
        self._draw.ellipse(
            self._at(corners), colour and COLOURS.get(colour, colour), "#303030", rim
        )

    def dome(self, colour: str, *corners: float) -> None:
        self._draw.chord(self._at(corners), 180, 360, COLOURS.get(colour, colour), "#303030", 2)

    def line(self, colour: str, width: float, *points: float) -> None:
        pixels = round(width * _SCALE * self._zoom)
        self._draw.line(self._at(points), COLOURS.get(colour, colour), pixels, joint="curve")


def draw(figure: Figure, rng: random.Random) -> Image.Image:
    """Draw one view of a figure, with a random position, size, pose, mirroring and brightness."""
    image = Image.new("RGB", (round(100 * _SCALE), round(160 * _SCALE)))
    _setting(_Pen(image, dx=rng.uniform(-8, 8), dy=rng.uniform(-6, 6)), figure.setting)
    pen = _Pen(image, rng.uniform(0.86, 1.0), rng.uniform(-5, 5), rng.uniform(-1, 3))
    _behind(pen, figure)
    _legs(pen, figure, stride=rng.uniform(0, 5))
    _body(pen, figure, reach=rng.uniform(0, 4))
    _head(pen, figure)
    view = image.resize(SIZE, Image.Resampling.LANCZOS)
    view = ImageEnhance.Brightness(view).enhance(rng.uniform(0.88, 1.06))
    return ImageOps.mirror(view) if rng.random() < 0.5 else view


def _setting(pen: _Pen, setting: str) -> None:
    sky, ground = _SETTINGS[setting]
    pen.box(sky, -20, -20, 120, 108)
    pen.box(ground, -20, 108, 120, 180)
    if setting == "park":
        for x in (6, 94):
            pen.box("#7a5a3a", x - 2, 70, x + 2, 112)
            pen.oval("#5fa75a", x - 14, 42, x + 14, 80)
    elif setting == "street":
        for x, top in ((-14, 24), (78, 40)):
            pen.box("#b7aca3", x, top, x + 36, 108)
            for i in range(12):
                left, up = x + 4 + i % 3 * 11, top + 5 + i // 3 * 15
                pen.box("#e6eef4", left, up, left + 6, up + 9)
        pen.line("#eeeeee", 1.5, -20, 134, 120, 134)
    elif setting == "beach":
        pen.box("#58b2dc", -20, 84, 120, 108)
        pen.oval("#fbe98a", 78, 8, 94, 24)
    else:
        pen.box("#cfe7f4", -2, 34, 22, 70)
        pen.line("#ffffff", 1.2, 10, 34, 10, 70)
        pen.box("#a98260", 80, 44, 108, 108)


def _behind(pen: _Pen, figure: Figure) -> None:
    if figure.umbrella:
        pen.line("#303030", 1.2, 70, 14, 72, 92)
        pen.dome(figure.umbrella, 32, 1, 98, 39)
    if figure.backpack:
        pen.box(figure.backpack, 16, 48, 46, 86, radius=8)
        pen.box(figure.backpack, 12, 64, 22, 82, radius=3)
    if figure.hair == "long":
        pen.box(figure.hair_colour, 36, 20, 64, 62, radius=11)
    if figure.dog:
        for x in (75, 79, 88, 92):
            pen.line("#a9763c", 2.4, x, 138, x, 152)
        pen.line("#a9763c", 1.8, 74, 135, 69, 126)
        pen.box("#a9763c", 72, 131, 94, 143, radius=5)
        pen.oval("#a9763c", 86, 120, 98, 133)
        pen.box("#a9763c", 93, 126, 102, 132, radius=2)
        pen.oval("#59391a", 85, 121, 90, 132)
        pen.oval("black", 93, 123.5, 95, 125.5)


def _legs(pen: _Pen, figure: Figure, stride: float) -> None:
    for side in (-1, 1):
        hip, foot = 50 + 6.5 * side, 50 + (7 + stride) * side
        pen.line(figure.tone, 7, hip, 92, foot, 147)
        if figure.lower != "skirt":
            hem, x = (144, foot) if figure.lower == "trousers" else (113, hip + side * stride / 2)
            pen.shape(figure.lower_colour, hip - 7, 88, hip + 7, 88, x + 5.5, hem, x - 5.5, hem)
        if figure.footwear == "boots":
            pen.box(figure.footwear_colour, foot - 5.5, 131, foot + 5.5, 150, radius=1)
        toe = foot + 2 * side
        pen.box(figure.footwear_colour, toe - 7.5, 145, toe + 7.5, 153, radius=3)
    if figure.lower == "skirt":
        pen.shape(figure.lower_colour, 37, 88, 63, 88, 72, 120, 28, 120)


def _body(pen: _Pen, figure: Figure, reach: float) -> None:
    pen.box(figure.tone, 46.5, 40, 53.5, 52)
    for side in (-1, 1):
        shoulder, hand = 50 + 14 * side, 50 + (21 + reach) * side
        pen.line(figure.tone, 5.5, shoulder, 53, hand, 90)
        pen.oval(figure.tone, hand - 3.4, 87, hand + 3.4, 95)
        part = 0.4 if figure.top == "t-shirt" else 0.92
        x, y = shoulder + (hand - shoulder) * part, 53 + 37 * part
        inner, outer = shoulder - 5 * side, shoulder + 3 * side
        pen.shape(figure.top_colour, inner, 49, outer, 50, x + 4.5 * side, y, x - 4.5 * side, y + 1)
    pen.box(figure.top_colour, 36, 48, 64, 91, radius=3)
    ink = "black" if figure.top_colour in ("white", "yellow", "pink") else "white"
    if figure.pattern == "striped":
        for y in range(55, 90, 7):
            pen.line(ink, 2, 36.5, y, 63.5, y)
    elif figure.pattern == "polka dot":
        for i in range(15):
            x, y = 39 + i % 3 * 8.5 + i // 3 % 2 * 3, 53 + i // 3 * 7.5
            pen.oval(ink, x, y, x + 3.2, y + 3.2, rim=0)
    if figure.top == "jacket":
        pen.shape("#e4e4e4", 45, 48, 55, 48, 52, 91, 48, 91)
        pen.shape(figure.top_colour, 45, 47, 49, 64, 40, 54)
        pen.shape(figure.top_colour, 55, 47, 51, 64, 60, 54)
    if figure.belt:
        pen.box("#4a3220", 36.5, 89, 63.5, 92)
    if figure.watch:
        pen.box("#c9c9c9", 68 + reach, 85, 74 + reach, 87.5)
    if figure.backpack:
        pen.line(figure.backpack, 3, 41, 48, 40, 66, 36, 76)
        pen.line(figure.backpack, 3, 59, 48, 60, 66, 64, 76)
    if figure.handbag:
        x = 29 - reach
        pen.oval(None, x - 6, 91, x + 6, 109, rim=6)
        pen.shape(figure.handbag, x - 9, 100, x + 9, 100, x + 12, 117, x - 12, 117)
    if figure.scarf:
        pen.box(figure.scarf, 52, 48, 59, 74, radius=1)
        pen.box(figure.scarf, 40, 44, 60, 53, radius=4)


def _head(pen: _Pen, figure: Figure) -> None:
    pen.oval(figure.tone, 39.5, 21, 60.5, 46)
    if figure.beard:
        pen.shape(figure.hair_colour, 40, 35, 45, 38, 55, 38, 60, 35, 57, 47, 50, 51, 43, 47)
    pen.dome(figure.hair_colour, 38.5, 18, 61.5, 40)
    pen.line("#8c3b32", 0.9, 47, 40.3, 50, 41.3, 53, 40.3)
    for x in (45.3, 54.7):
        if figure.glasses:
            pen.oval("#dceef5", x - 4.3, 29.5, x + 4.3, 37.5, rim=6)
        pen.oval("black", x - 1.1, 32.4, x + 1.1, 34.6)
    if figure.hat:
        pen.box(figure.hat, 39.5, 11, 60.5, 25, radius=4)
        pen.oval(figure.hat, 30, 21.5, 70, 27.5)
