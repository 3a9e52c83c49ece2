"""The arguments of an `hf:` model. With its name they fix the architecture, so none defaults from the sample."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from adlcert.errors import InputError

PREFIX = "hf:"
Pooling = Literal["mean", "first", "own"]


class HubSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    num_labels: int | None = Field(None, ge=1, le=100_000)
    revision: str | None = None
    resolution: int | None = Field(None, ge=8, le=2048)
    max_length: int | None = Field(None, ge=8, le=32_768)
    pooling: Pooling | None = None
    layer: int | None = None  # the one that is pooled, among transformers' `hidden_states`
    columns: list[str] | None = Field(None, min_length=1, max_length=2)

    def choose_pooling(self, usual: Pooling) -> Pooling:
        if self.layer is None:
            return self.pooling or usual
        if self.pooling == "own":
            raise InputError("The model's own head reads its last layer. Leave out `layer`, or pool by mean or first.")
        return self.pooling or ("mean" if usual == "own" else usual)

    def refuse(self, names: tuple[str, ...], reason: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise InputError(f"{reason}, so it takes no {name}. Leave that out of --model-arguments.")


def read_settings(keywords: dict[str, Any]) -> HubSettings:
    try:
        return HubSettings.model_validate(keywords)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"The model's argument {fault['loc'][0]!r} is wrong: {fault['msg']}. "
            f"An {PREFIX} model takes {', '.join(HubSettings.model_fields)}."
        ) from None
