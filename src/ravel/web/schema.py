"""The bodies of the HTTP API's requests and responses, from which `/openapi.json` is made."""

import json
from datetime import datetime
from typing import Any, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field
from starlette.responses import JSONResponse

from ravel.media.views import Box, Location
from ravel.search.filters import Filters
from ravel.search.saved import QuestionKind


class Json(JSONResponse):
    """A JSON response that is escaped to ASCII, since a file name need not be valid Unicode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":"), default=_plain).encode()


def _plain(value: BaseModel | datetime) -> object:
    return value.isoformat() if isinstance(value, datetime) else vars(value)


class _Asked(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NewSearch(_Asked):
    description: str = ""
    example: Base64Bytes | None = Field(None, description="A picture file, in base 64.")
    sought: str | None = Field(None, description="`person` or `thing`; by default, as described.")
    filters: Filters = Filters()
    example_name: str | None = Field(None, max_length=255, description="To list the search by.")


class Change(_Asked):
    revision: int | None = Field(None, description="Refuse, unless the search is at this one.")


class Answer(Change):
    text: str = Field(description="Empty, to skip the question.")
    shown: list[str] | None = Field(
        None, max_length=600, description="The ids among which a number in the text counts."
    )


class Edit(Change):
    fact: str = Field(description="One of `understood`.")
    text: str = Field("", description="What to tell in its place.")


class Sought(Change):
    sought: str = Field(description="`person`, `thing`, or the name of a bank.")


class Found(Change):
    item: str = Field(description="The id of the item that was sought.")


class Choice(Change):
    item: str | None = Field(description="The id of one of `choices`, or null for none of them.")


class NewMark(_Asked):
    mark: Literal["like", "reject"] | None
    part: str | None = Field(None, description="With `like`: only in this part, as `jacket`.")


class NewIndexing(_Asked):
    path: str = Field(description="A folder under one of the server's roots.")
    people: bool | None = None
    fps: float | None = Field(None, gt=0)
    start: float | None = Field(None, ge=0)
    end: float | None = Field(None, gt=0)
    taken: str | None = None
    zone: str | None = None
    restore: bool | None = Field(None, description="True brings back all that was forgotten here.")


class NewRescan(_Asked):
    path: str | None = Field(None, description="One of the library's folders; by default all.")


class NewForgetting(_Asked):
    path: str = Field(description="A folder or a file under one of the server's roots.")


class Forgotten(BaseModel):
    items: int


class ItemView(BaseModel):
    id: str
    path: str
    box: Box | None = Field(description="Left, top, right, bottom, as shares of the sides.")
    time: float | None = Field(description="The best moment, in seconds into the video.")
    start: float | None
    end: float | None
    taken: datetime | None
    offline: bool = Field(description="Whether its drive is unplugged.")


class ItemDetail(ItemView):
    spots: list[Location] = Field(description="Time and box of each thumbnail.")
    trail: list[Location] = Field(description="Time and box of each detection.")
    clip_start: float | None = Field(description="Where in the video its clip begins.")


class ResultView(ItemView):
    score: float
    similar: list["ResultView"]


class ExplanationView(BaseModel):
    fits: list[str]
    misfits: list[str]


class TurnView(BaseModel):
    question: str
    answer: str


class SearchView(BaseModel):
    id: str
    revision: int
    round: int
    description: str
    has_example: bool
    turns: list[TurnView]
    can_undo: bool
    question: str | None
    suggestions: list[str]
    understood: list[str]
    sought: str
    found: ItemView | None
    left_out: list[str]
    hints: list[str]
    filters: Filters
    liked: list[str]
    rejected: list[str]
    candidates: int
    results: list[ResultView]
    nothing_fits: bool = Field(description="Nothing seems to be the kind of thing described.")
    question_kind: QuestionKind | None
    choices: list[ItemView] = Field(description="The pictures that the question is about.")


class SurroundingsView(BaseModel):
    before: list[ItemView]
    after: list[ItemView]


class Counted(BaseModel):
    path: str
    items: int


class GalleryView(BaseModel):
    items: int
    folders: list[Counted]
    videos: list[Counted]
    roots: list[str]
    practice: str | None = Field(description="In the demo, the id of the figure to look for.")


class Listing(BaseModel):
    path: str | None
    parent: str | None
    folders: list[str]


class Indexing(BaseModel):
    state: Literal["idle", "running", "done", "stopped", "failed"] = "idle"
    id: str | None = None
    kind: Literal["add", "rescan", "restore"] = "add"
    path: str | None = None
    label: str = ""
    done: int = 0
    total: int = 0
    error: str | None = None
    report: dict[str, Any] | None = None


class Status(BaseModel):
    version: str = Field(description="Changes with the items that are served, and their drives.")
    indexing: Indexing = Field(description="Without its report.")
