"""The real starter model, for `big` tests. It is downloaded and converted once per machine."""

from pathlib import Path

import pytest

from app_server.model.embedded import weights
from tests import programs

# It names no file, which Treadle would read for a small model. So the model must make a call.
TASK = "Run `cat *.txt` and tell me what it says."


def starter_gguf():
    """The converted file. Skips the test if Hugging Face will not give the model."""

    def install(folder):
        weights.require_extra()
        try:
            weights.fetch_weights(None, folder)
        except weights.WeightsError as error:
            pytest.skip(error.message)

    source = Path(weights.__file__).parent
    converter = b"".join((source / name).read_bytes() for name in ("conversion.py", "granite.py"))
    return weights.fetch_weights(None, programs.cached("starter", install, converter))


def place_starter(home):
    """Put the model where Treadle would have downloaded it to, in this `$CODEX_HOME`."""
    models = home / "treadle" / "models"
    models.mkdir(parents=True)
    (models / weights.STARTER_NAME).symlink_to(starter_gguf().parent)


def use_embedded(rig, **local):
    """Point the rig's servers at the embedded model. `local` holds keys of `[local]`."""
    place_starter(rig.home)
    rig.configure(model=None, model_provider="embedded", local=local)
