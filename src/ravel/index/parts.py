"""What is indexed of a file besides the whole picture, and the settings that decide it."""

from dataclasses import dataclass, field

from PIL.Image import Image
from pydantic import BaseModel, ConfigDict, Field

from ravel.media.views import Location

DEFAULT_DETECTOR = "facebook/detr-resnet-50"


class FileSettings(BaseModel):
    """The settings with which a file is indexed. `start` and `end` are seconds into a video.

    Only a folder has a `zone`, which is that of its camera's clock.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    people: bool = False
    detector: str = DEFAULT_DETECTOR
    fps: float = Field(default=2, ge=0.01, le=60)
    start: float = Field(default=0, ge=0)
    end: float | None = Field(default=None, gt=0)
    zone: str | None = None

    def for_file(self, *, video: bool) -> "FileSettings":
        """Reset the settings that make no difference to a photo, or to a video."""
        kept = {"people", "detector"} if self.people else set()
        return FileSettings(
            **self.model_dump(include=kept | ({"fps", "start", "end"} if video else set()))
        )


@dataclass(frozen=True)
class Part:
    """A frame of a video, or a person in a video or a photo.

    `locations` are where it is seen best, the very best first, and `images` are their crops. In a
    video, a person's `track` runs from the first detection to the last.
    """

    locations: tuple[Location, ...]
    track: tuple[Location, ...] = ()
    images: tuple[Image, ...] = field(default=(), compare=False)
