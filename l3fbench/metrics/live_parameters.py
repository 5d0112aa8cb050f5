"""The parameters that LIVE published with NIQE and BRISQUE, pinned by commit and hash."""

from pathlib import Path

from l3fbench.errors import L3FBenchError
from l3fbench.metrics.comparison import UnavailableError
from l3fbench.progress import log
from l3fbench.storage.models import FOLDER_VARIABLE, ModelFile, model_path

_NIQE = "https://raw.githubusercontent.com/utlive/niqe/d80aead297ff48b0254c39806f3a277b3ecbfc8d"
_BRISQUE = "https://raw.githubusercontent.com/utlive/BRISQUE/2e2a5ac04cd4b73ac0f5867de5b974581fa2d4d2/MATLAB"

NIQE_MODEL = ModelFile(
    f"{_NIQE}/modelparameters.mat", "fa2aa4d12dd9595c3fb6bf8b4e1a15c79d5d1469238d0901c88dead195be578d"
)
BRISQUE_MODEL = ModelFile(
    f"{_BRISQUE}/allmodel", "8b04d6045f1b27261610c8ab1730fdcc14ec80bfab0f1ab5f703bbc2927314de"
)
BRISQUE_RANGES = ModelFile(
    f"{_BRISQUE}/allrange", "e47d753d96b631e1aa2dbac8c4e51ade767f2def8ce678c7130b6b3f90ee915f"
)


_explained = False


def live_path(file: ModelFile) -> Path:
    """Return the file's local path. The first failure in a process logs how to supply all three files."""
    global _explained
    try:
        return model_path(file)
    except L3FBenchError as error:
        if not _explained:
            urls = " , ".join(each.url for each in (NIQE_MODEL, BRISQUE_MODEL, BRISQUE_RANGES))
            log.warning(f"{error} For niqe and brisque, the folder needs all of these files: {urls}")
            _explained = True
        raise UnavailableError(f"needs LIVE's {file.name} in the folder {FOLDER_VARIABLE}") from None
