"""Finds the GGUF file that `[local] model` names, downloading it the first time.

A download is made in a staging folder, under a lock, and renamed when whole. So a folder under
its final name is complete, needs no network again, and is fetched once however many ask for it.
"""

import fcntl
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path

from app_server.model.events import ModelError

STARTER_NAME = "granite-4.0-350m"
_STARTER_REPOSITORY = "ibm-granite/granite-4.0-350m"
_STARTER_REVISION = "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"

_ON_THE_HUB = re.compile(
    r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<quantization>\w+)|/(?P<file>\w[\w./-]*)\.gguf)?"
)
_SHARD = re.compile(r"-\d{5}-of-\d{5}$")


class WeightsError(ModelError):
    """The model cannot be had. The text says why and what to do."""


def require_extra() -> None:
    if not all(find_spec(name) for name in ("gguf", "huggingface_hub", "xllamacpp")):
        raise WeightsError(
            "The embedded model needs Treadle's `local` extra. In Treadle's checkout, run "
            '`pipx install --force ".[local]"`, or in its virtual environment '
            '`pip install ".[local]"`.'
        )


def model_name(source: str | None) -> str:
    """What the model is called in threads and lists."""
    return STARTER_NAME if source is None else Path(source).name.removesuffix(".gguf")


def fetch_weights(source: str | None, folder: Path) -> Path:
    """The file to load. Blocks while it downloads, with progress on stderr."""
    require_extra()
    if source is None:
        return fetch_once(folder / STARTER_NAME, _build_starter)
    if source.startswith(("/", "~")):
        path = Path(source).expanduser()
        if not path.is_file():
            raise WeightsError(f"`local.model` names {path}, which is not a file.")
        return path
    match = _ON_THE_HUB.fullmatch(source)
    if match is None:
        raise WeightsError(
            f"`local.model` is {source!r}. Give a GGUF file's absolute path, or a place on "
            "Hugging Face: OWNER/REPOSITORY:QUANTIZATION or OWNER/REPOSITORY/FILE.gguf."
        )
    stem = _SHARD.sub("", match["file"] or f"*[-._]{match['quantization'] or 'Q4_K_M'}")
    patterns = [f"{stem}.gguf", f"{stem}-?????-of-?????.gguf"]
    return fetch_once(
        folder / re.sub("[/:]", "--", source),
        lambda staging: _download_matching(match["repository"], patterns, staging),
    )


def fetch_once(target: Path, fill: Callable[[Path], None]) -> Path:
    if not target.exists():
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (target.parent / f"{target.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.exists():
                staging = target.parent / f"{target.name}.partial"
                staging.mkdir(exist_ok=True)
                fill(staging)
                staging.rename(target)
    first_shard = min(target.rglob("*.gguf"), default=None)
    if first_shard is None:
        raise WeightsError(f"{target} has lost its GGUF file. Delete the folder to fetch it again.")
    return first_shard


def _build_starter(staging: Path) -> None:
    from app_server.model.embedded import granite

    print(f"Downloading {_STARTER_REPOSITORY} (715 MB, Apache-2.0), once.", file=sys.stderr)
    checkpoint = staging / "checkpoint"
    download(_STARTER_REPOSITORY, _STARTER_REVISION, granite.CHECKPOINT_FILES, checkpoint)
    print("Converting it for llama.cpp.", file=sys.stderr)
    granite.convert(checkpoint, staging / f"{STARTER_NAME}.gguf")
    shutil.rmtree(checkpoint)


def _download_matching(repository: str, patterns: list[str], target: Path) -> None:
    from huggingface_hub import list_repo_files

    with _asking_the_hub(repository):
        names = list_repo_files(repository)
    # A vision projector is a GGUF file too, but not a model.
    models = [name for name in names if name.endswith(".gguf") and "mmproj" not in name]
    wanted = [name for name in models if any(fnmatch(name.lower(), p.lower()) for p in patterns)]
    if not wanted:
        raise WeightsError(
            f"No file of {repository} matches `local.model`. "
            f"Its GGUF files: {', '.join(models) or 'none'}."
        )
    download(repository, None, wanted, target)


def download(repository: str, revision: str | None, names: list[str], target: Path) -> None:
    from huggingface_hub import hf_hub_download

    with _asking_the_hub(repository):
        for name in names:
            hf_hub_download(repository, name, revision=revision, local_dir=target)


@contextmanager
def _asking_the_hub(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub client raises its own, its HTTP library's and the OS's.
        raise WeightsError(f"Could not download {repository} from Hugging Face: {error}") from error
