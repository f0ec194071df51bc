"""Finds a sentence-embedding model's files, on the model hub or in a folder, and runs it on one text."""

import hashlib
import json
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plainfeat.definitions.text_models import DEFAULT_TEXT_MODEL, FOLDER_MARK, TextModel
from plainfeat.errors import PlainfeatError
from plainfeat.tables.sources import first_line

Vector = NDArray[np.float32]

_TOKENIZER, _NETWORK = "tokenizer.json", "onnx/model.onnx"
# The token limit for a tokenizer that sets no limit. Sentence models are trained on texts no longer than this.
_MOST_TOKENS = 256


def text_model(name: str | Path) -> str:
    """Return "NAME@REVISION", which identifies the current version of a text-embedding model.

    `name` is a local folder, or a model's name on the Hugging Face Hub. A Hub name can end in @ and a branch or tag.
    The model must have the files `tokenizer.json` and `onnx/model.onnx`.
    """
    if not isinstance(name, str | Path):
        raise PlainfeatError(f"A text model is a name on the model hub or a folder; got {name!r}.")
    if TextModel.is_spelled_by(str(name)):
        return str(name)
    if isinstance(name, Path) or Path(name).is_dir() or name.startswith((".", "/")):
        return str(TextModel(str(name), _digest(_folder_files(Path(name)))))
    if name == TextModel.parse(DEFAULT_TEXT_MODEL).name:
        return DEFAULT_TEXT_MODEL
    repository, _, branch = name.partition("@")
    # The hub's cache keeps each file in a folder named after its commit.
    return str(TextModel(repository, _from_hub(repository, branch or None, _TOKENIZER).parent.name))


def load_network(model: TextModel) -> Callable[[str], Vector]:
    """Load a model, and return a function that embeds a text as the average of its tokens' vectors."""
    runtime, tokenizers = _library("onnxruntime"), _library("tokenizers")
    tokenizer_file, network_file = _files_of(model)
    options = runtime.SessionOptions()
    # Each text is embedded on one thread, because summing across threads would change the floating-point rounding.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        # Padding and truncation are set in the tokenizer's JSON, because the methods that set them differ between
        # versions of the tokenizers library.
        settings = json.loads(tokenizer_file.read_bytes())
        cut = settings.get("truncation") or {"max_length": _MOST_TOKENS, "strategy": "LongestFirst", "stride": 0}
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(settings | {"padding": None, "truncation": cut}))
        # Version 1 of the tokenizers library must compile a tokenizer before it can encode.
        tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        session = runtime.InferenceSession(str(network_file), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Neither library has a class of its own for errors.
        raise PlainfeatError(f'The text model "{model.name}" can\'t be read: {first_line(error)}.') from None
    wanted = [given.name for given in session.get_inputs()]

    def embed(text: str) -> Vector:
        # Each text is embedded alone and unpadded, so that no other text in a batch can change the result.
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        output = session.run(None, {name: inputs.get(name, np.zeros_like(ids)) for name in wanted})[0][0]
        return np.asarray(np.atleast_2d(output).mean(axis=0), np.float32)

    return embed


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise PlainfeatError(
            f'Closeness in meaning needs {name}, from the text extra. Install it with: pip install "plainfeat[text]"'
        ) from None


def _files_of(model: TextModel) -> list[Path]:
    if not model.is_folder:
        return [_from_hub(model.name, model.revision, file) for file in (_TOKENIZER, _NETWORK)]
    files = _folder_files(Path(model.name))
    if (found := _digest(files)) != model.revision:
        raise PlainfeatError(
            f'The text model in "{model.name}" has changed: its files are {found}, and the feature was defined on '
            f"{model.revision}. Restore them, or define the feature again and refit."
        )
    return files


def _folder_files(folder: Path) -> list[Path]:
    beside = folder / Path(_NETWORK).name
    files = [folder / _TOKENIZER, beside if beside.is_file() else folder / _NETWORK]
    if lacking := [file for file in files if not file.is_file()]:
        raise PlainfeatError(f"There is no {lacking[0]}. A text model's folder holds {_TOKENIZER} and {_NETWORK}.")
    return files


def _digest(files: list[Path]) -> str:
    whole = hashlib.sha256()
    for file in files:
        with file.open("rb") as content:
            whole.update(hashlib.file_digest(content, "sha256").digest())
    return FOLDER_MARK + whole.hexdigest()[:16]


def _from_hub(repository: str, revision: str | None, file: str) -> Path:
    """Return the local path of a file from the model hub. A commit that is already cached needs no network."""
    hub = _library("huggingface_hub")
    try:
        return Path(hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # Errors of the hub, its HTTP client and the disk have no common class.
        raise PlainfeatError(
            f'Can\'t get {file} of the text model "{repository}" from the model hub: {first_line(error)}. Check the '
            "name and the connection, or give a folder that holds the model."
        ) from None
