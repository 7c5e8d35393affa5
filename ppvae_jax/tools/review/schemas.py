"""What requests may hold, and their limits. FastAPI checks them, and lists them in its schema."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from ppvae_jax.data.examples import MAX_CHARACTERS
from ppvae_jax.errors import CONTROL
from ppvae_jax.storage.reviews import Verdict

MAX_N = 10_000  # Texts in an answer, and new rows for a label.
MAX_BYTES = 20_000_000  # Of a request's body, such as a file.


def _one_line(text: str) -> str:
    if not (line := " ".join(CONTROL.sub(" ", text).split())):
        raise ValueError("is blank")
    return line


Text = Annotated[str, Field(min_length=1, max_length=MAX_CHARACTERS)]
Line = Annotated[Text, AfterValidator(_one_line)]


class Strict(BaseModel, extra="forbid", strict=True):
    """A misspelled field, or a number in quotes, is a mistake."""


class Generate(Strict):
    """As `ppvae generate` takes them."""

    condition: Line | list[Line]
    n: int = Field(10, ge=0, le=MAX_N)
    seed: int = 0
    exclude: list[Line] = []
    unique: bool = False
    novel: bool = False


class Texts(BaseModel):
    texts: list[str]


class Unscored(Strict):
    texts: list[str] = Field(max_length=MAX_N)


class Score(BaseModel):
    label: str
    confidence: float


class Scores(BaseModel):
    scores: list[Score]


class Write(Strict):
    n: int = Field(ge=1, le=MAX_N, description="for each label")
    labels: list[Line] = Field([], description="by default all")


class Decision(Strict):
    text: Text
    label: Text
    verdict: Verdict


class Change(Strict):
    """Of one row. It is refused unless the row is as it was `before`, or is already as `after`."""

    id: int
    before: Decision
    after: Decision


class Name(Strict):
    name: Line


class Label(Name):
    examples: list[str] = []
    description: Line | None = None


class File(BaseModel):
    """How to read it, as the commands' flags say. The body is the file."""

    name: Line = Field(description="only its ending matters, and it is never opened")
    label: Line | None = Field(None, description="make all the texts one label of this name")
    text_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    split: str | None = None
    label_separator: str | None = None
    missing: str | None = None
    mode: Literal["add", "replace", "afresh"] = "add"
