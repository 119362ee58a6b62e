"""How an image becomes a network's input. Importing this does not import torch."""

from dataclasses import dataclass
from typing import Annotated, Self

from PIL import Image
from pydantic import Field, PositiveFloat

from rankshift.config.base import SettingsBlock
from rankshift.training.fit.job import ResizeMethod

MAX_SIZE = 4096
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

Side = Annotated[int, Field(ge=1, le=MAX_SIZE)]


@dataclass(frozen=True)
class Resizing:
    """From an image of any shape to a square, as torchvision's `Resize` and `CenterCrop` do it."""

    size: int
    method: ResizeMethod = "lanczos"
    crop_from: int | tuple[int, int] | None = None  # the shorter side, or height and width
    floor_crop: bool = False  # transformers rounds an odd margin down, torchvision to even

    @property
    def cache_name(self) -> str:
        if self == Resizing(self.size):
            return str(self.size)
        sides = self.crop_from if isinstance(self.crop_from, tuple) else [self.crop_from or 0]
        rounding = "floor" if self.floor_crop else "even"
        return f"{self.size}-{self.method}-{'x'.join(map(str, sides))}-{rounding}"

    def apply(self, image: Image.Image) -> Image.Image:
        if isinstance(self.crop_from, int):
            width, height = (int(self.crop_from * side / min(image.size)) for side in image.size)
        else:
            height, width = self.crop_from or (self.size, self.size)
        image = image.resize((width, height), Image.Resampling[self.method.upper()])
        if self.crop_from is None:
            return image
        left, top = self._offset(width - self.size), self._offset(height - self.size)
        return image.crop((left, top, left + self.size, top + self.size))

    def _offset(self, margin: int) -> int:
        """A negative margin, as of timm's `crop_pct` above 1, is padded with black."""
        if self.floor_crop:
            return margin // 2
        return round(margin / 2) if margin > 0 else int(margin / 2)


class Preprocessing(SettingsBlock):
    """RGB, resized to a square, scaled to 0..1, then standardised."""

    size: Side
    resize: ResizeMethod = "lanczos"
    crop_from: Side | tuple[Side, Side] | None = None
    floor_crop: bool = False
    mean: tuple[float, float, float]
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]

    @property
    def resizing(self) -> Resizing:
        return Resizing(self.size, self.resize, self.crop_from, self.floor_crop)

    def at_size(self, size: int) -> Self:
        """The same for another input size. A crop keeps its share of the image."""
        crop_from = self.crop_from
        if isinstance(crop_from, tuple):
            crop_from = (crop_from[0] * size // self.size, crop_from[1] * size // self.size)
        elif crop_from:
            crop_from = crop_from * size // self.size
        return self.model_copy(update={"size": size, "crop_from": crop_from})

    def describe(self) -> str:
        """One sentence, for a model card."""
        square, method = f"{self.size} × {self.size} px", f"(Pillow, {self.resize})"
        if self.crop_from is None:
            resizing = f"resized to {square} {method} without cropping"
        elif isinstance(self.crop_from, int):
            shorter = f"a shorter side of {self.crop_from} px"
            resizing = f"resized to {shorter} {method}, cropped to the central {square}"
        else:
            shape = "a height of {} px and a width of {} px".format(*self.crop_from)
            resizing = f"resized to {shape} {method}, cropped to the central {square}"
        mean, std = (", ".join(f"{v:.4g}" for v in values) for values in (self.mean, self.std))
        return f"RGB, {resizing}, scaled to 0..1, and normalised with mean {mean} and std {std}."
