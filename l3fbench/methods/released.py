"""The weights that the networks' authors released: where they are, what they learnt from, and their terms."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.progress import log
from l3fbench.storage.models import ModelFile, github_file, model_path
from l3fbench.storage.workspace import PathLike

AUTHORS = "authors"


@dataclass(frozen=True)
class Release:
    """One file of weights in its authors' repository."""

    method: str
    # For a public dataset, its `published_as`.
    trained_on: str
    file: ModelFile
    terms: str


_NO_LICENCE = "no licence is stated, so ask the authors before any use beyond research"

RELEASES: tuple[Release, ...] = (
    Release(
        "l3fnet",
        "L3F-100",
        github_file(
            "MohitLamba94/L3Fnet/5b8f979ae755ac59776650d53645f7264d63eb5a/weights",
            git_blob="8e43b6fd7e2637f7445995381d14d59c68beb55f",
            local_name="l3fnet-L3F-100.pth",
        ),
        "MIT licence",
    ),
    *(
        Release(
            "msp",
            f"L3F-{level}",
            github_file(
                f"shuozh/MSP/b9dd99ab7f2879032fedbeee48b22b95d0b1fd04/weights/1_{level}/weights.pkl",
                git_blob=blob,
                local_name=f"msp-L3F-{level}.pkl",
            ),
            "no licence is stated; the authors ask for a citation, and for contact before commercial use",
        )
        for level, blob in (
            (20, "b8217dcf3d31d7768c755baf07b46cd9583b6ffb"),
            (50, "980be3cd34f250bc97aa59976763b053befee04d"),
            (100, "9fe4e6bcd6b5c5b30308038bed4f46c1faff9f72"),
        )
    ),
    Release(
        "pfinet",
        "L3F-20",
        github_file(
            "XinLuo0/PFInet/56cddafc2a4621bc0be85662da7cbdfc5be0cab1/code/log/20_LLE_5x5_PFInet.tar",
            git_blob="540b44f6f2f04cbced4c35e7f1f9860b9151b00c",
        ),
        _NO_LICENCE,
    ),
    Release(
        "dcunet",
        "their synthetic set",
        github_file(
            "lyuxianqiang/LFLL-DCU/a077b9536d4691567390e397b6650e5da20b4e0f/model/model_synf_simple.pth",
            git_blob="4ded1005ceb6dd63314ee039868874b813322b4d",
        ),
        _NO_LICENCE,
    ),
    Release(
        "iat",
        "LOL-v1",
        github_file(
            "cuiziteng/Illumination-Adaptive-Transformer/c76472265247f47cea57649af28b15018bb64cb1"
            "/IAT_enhance/best_Epoch_lol_v1.pth",
            sha256="6fb32236152283d3f3633ea1b79601c7e819efbf9d87d6b4767e1db0f1f3435b",
        ),
        "Apache License 2.0",
    ),
    Release(
        "zero-dce",
        "their own images",
        github_file(
            "Li-Chongyi/Zero-DCE/e0f4adc54d0f23348c4a9b84acc08fe8778d5bfd/Zero-DCE_code/snapshots/Epoch99.pth",
            sha256="a4395acb874f320375d9704997cef874eaaaaa26a1777ceb29a92b70f74c3612",
        ),
        "CC BY-NC 4.0, for academic research only",
    ),
)


@dataclass(frozen=True)
class AuthorsWeights:
    """What a user asks for with `authors`, or with `authors:L3F-50` where there are several files."""

    trained_on: str = ""

    def __str__(self) -> str:
        return f"{AUTHORS}:{self.trained_on}".removesuffix(":")


def parse_weights(given: PathLike | AuthorsWeights) -> Path | AuthorsWeights:
    """Only text can be the word `authors`: a `Path`, like `./authors`, is a file."""
    if isinstance(given, str) and given.partition(":")[0] == AUTHORS:
        return AuthorsWeights(given.partition(":")[2])
    return given if isinstance(given, AuthorsWeights) else Path(given).expanduser()


def releases_of(method: str) -> dict[str, Release]:
    """The method's files, by what they were trained on."""
    return {each.trained_on: each for each in RELEASES if each.method == method}


def choose_release(method: str, asked: AuthorsWeights, dataset: str | None = None) -> Release:
    """The file that was named, or the only one, or the one for `dataset`."""
    releases = releases_of(method)
    if not releases:
        others = ", ".join(dict.fromkeys(each.method for each in RELEASES))
        raise UsageError(f"l3fbench has no authors' weights of {method}, only of {others}. Give it a file.")
    by_name = {name.lower(): release for name, release in releases.items()}
    if asked.trained_on and asked.trained_on.lower() not in by_name:
        raise unknown_choice(f"authors' weights of {method}", asked.trained_on, releases)
    if release := by_name.get((asked.trained_on or dataset or "").lower()):
        return release
    if len(releases) > 1:
        choices = ", ".join(str(AuthorsWeights(name)) for name in releases)
        raise UsageError(f"The authors of {method} released several files. Ask for one of {choices}.")
    return next(iter(releases.values()))


@cache
def _announce(release: Release) -> None:
    log.info(
        f"Using the authors' weights of {release.method}, trained on {release.trained_on}. "
        f"Terms: {release.terms}."
    )


def release_path(release: Release) -> Path:
    """A checked local copy. If there is none to be had, the error says how to supply one."""
    try:
        path = model_path(release.file)
    except L3FBenchError as error:
        raise L3FBenchError(
            f"The authors' weights of {release.method} for {release.trained_on} cannot be had. {error}"
        ) from None
    _announce(release)
    return path


def weights_file(method: str, given: PathLike | AuthorsWeights, dataset: str | None = None) -> Path:
    """The file that a `weights` or `init` argument stands for."""
    asked = parse_weights(given)
    return asked if isinstance(asked, Path) else release_path(choose_release(method, asked, dataset))


def identify_release(weights: Path) -> Release | None:
    """The release with this content. A user may well have downloaded it by hand."""
    return next((each for each in RELEASES if each.file.matches(weights)), None)
