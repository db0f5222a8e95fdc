"""What the page may send."""

from typing import Annotated, Self

from flask import request
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from orthoseg.errors import OrthosegError

Coordinate = Annotated[float, Field(gt=-1e12, lt=1e12)]
Corners = Annotated[list[tuple[Coordinate, Coordinate]], Field(max_length=10_000)]
ClassName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Pixels = Annotated[int, Field(ge=1, le=8192)]


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @classmethod
    def sent(cls) -> Self:
        """From the request in hand."""
        is_query = request.method == "GET"
        return cls.model_validate(request.args.to_dict() if is_query else request.get_json())


class Window(Form):
    """A rectangle of the map, and its size on the screen."""

    left: Coordinate
    bottom: Coordinate
    right: Coordinate
    top: Coordinate
    width: Pixels
    height: Pixels

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.left >= self.right or self.bottom >= self.top:
            raise OrthosegError("That rectangle is empty.")
        return self

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        return self.left, self.bottom, self.right, self.top
