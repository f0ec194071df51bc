"""The name of a sentence-embedding model. It always includes a revision, so that a feature's values can't change."""

import re
from dataclasses import dataclass
from typing import Self

from plainfeat.errors import PlainfeatError

DEFAULT_TEXT_MODEL = "Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9"
# The revision of a model in a local folder starts with this prefix. It marks the model's name as a folder, so if the
# folder is missing, the name is never looked up on the Hugging Face Hub.
FOLDER_MARK = "sha256-"
_PINNED = re.compile(rf"(.+)@([0-9a-f]{{40}}|{FOLDER_MARK}[0-9a-f]{{16}})", re.DOTALL)


@dataclass(frozen=True)
class TextModel:
    """A text-embedding model. `revision` is a Hugging Face commit hash, or a hash of a local folder's files."""

    name: str
    revision: str

    @classmethod
    def parse(cls, text: object) -> Self:
        if not isinstance(text, str) or not (parts := _PINNED.fullmatch(text)):
            raise PlainfeatError(
                f"A text model is written with its revision, as NAME@REVISION; got {text!r}. "
                f"pf.text_model({text!r}) gives that text for a name on the model hub or a folder."
            )
        return cls(parts[1], parts[2])

    @staticmethod
    def is_spelled_by(text: str) -> bool:
        return _PINNED.fullmatch(text) is not None

    @property
    def is_folder(self) -> bool:
        return self.revision.startswith(FOLDER_MARK)

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}"
