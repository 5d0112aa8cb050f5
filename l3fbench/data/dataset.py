"""A dataset on disk. Every stage reads scenes through it, so exclusions and corrections hold everywhere."""

import pickle
import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, get_args

from l3fbench.data.manifest import MANIFEST_NAME, Manifest, Role, Scene, Source, Split
from l3fbench.errors import L3FBenchError, unknown_choice
from l3fbench.formats.pfm import read_pfm
from l3fbench.formats.reading import read_recorded
from l3fbench.formats.view_names import member_files
from l3fbench.lightfield import Grid, Image, LightField, StoredViews, Window, take_views, to_float
from l3fbench.storage.cache import Cache
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.storage.records import read_record


def source_hash(path: Path, cache: Cache, index: int | None = None) -> str:
    """SHA-256 of a file, or of the names and contents of a folder's views.

    Scenes that share an array file get different hashes by their `index`, so they are not flagged as copies.
    """
    if path.is_dir():
        return hash_values([(member.name, cache.file_hash(member)) for member in member_files(path)])
    return cache.file_hash(path) if index is None else hash_values(cache.file_hash(path), index)


@lru_cache(maxsize=8)
def _unpickle_dataset(folder: Path, manifest: bytes, cache: Cache) -> "Dataset":
    return Dataset(folder, pickle.loads(manifest), cache)


@dataclass(frozen=True)
class Dataset:
    """A manifest and the folder that holds it, with methods to read its scenes."""

    folder: Path
    manifest: Manifest
    cache: Cache

    @classmethod
    def load(cls, folder: Path, cache: Cache) -> "Dataset":
        return cls(folder.resolve(), read_record(folder / MANIFEST_NAME, Manifest), cache)

    @cached_property
    def _pickled_manifest(self) -> bytes:
        return pickle.dumps(self.manifest)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the manifest only once, since every scene's task sends the whole dataset to a worker."""
        return _unpickle_dataset, (self.folder, self._pickled_manifest, self.cache)

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def ingest_command(self) -> str:
        return f"l3fbench ingest {shlex.quote(self.name)}"

    def is_paired(self, split: Split | None = None) -> bool:
        return all(scene.reference is not None for scene in self.scenes(split))

    @property
    def grid(self) -> Grid:
        """The largest grid that every included scene has."""
        grids = [scene.oriented_grid for scene in self.scenes()]
        if not grids:
            raise L3FBenchError(f"Every scene of {self.name} is excluded.")
        return min(rows for rows, _ in grids), min(columns for _, columns in grids)

    def scenes(self, split: Split | None = None) -> list[Scene]:
        """The scenes that are not excluded."""
        included = [scene for scene in self.manifest.scenes if scene.excluded is None]
        return [scene for scene in included if split in (None, scene.split)]

    def scene_count(self, split: Split | None = None) -> int:
        """The number of included scenes, with all takes of a reference as one."""
        return len({scene.take_group for scene in self.scenes(split)})

    def takes(self, group: str) -> list[Scene]:
        """The scenes of a `take_group`, excluded ones too."""
        return [scene for scene in self.manifest.scenes if scene.take_group == group]

    def seen_scenes(self) -> list[Scene]:
        """The training and validation scenes: all that a network's weights can depend on."""
        return [scene for scene in self.scenes() if scene.split != "test"]

    @property
    def split_sizes(self) -> str:
        """The scene counts in words, such as "18 training and 9 test scenes"."""
        train, val, test = (self.scene_count(split) for split in get_args(Split))
        return f"{train} training{f', {val} validation' if val else ''} and {test} test scenes"

    @cached_property
    def scenes_by_name(self) -> dict[str, Scene]:
        """Every scene by its own name, and also by its paper's name if no scene is called that."""
        scenes = self.manifest.scenes
        return {each.l3f.name: each for each in scenes if each.l3f} | {each.name: each for each in scenes}

    def scene(self, name: str) -> Scene:
        if name not in self.scenes_by_name:
            raise unknown_choice(f"scene of {self.name}", name, list(self.scenes_by_name))
        return self.scenes_by_name[name]

    def source(self, scene: Scene, role: Role) -> Source:
        source = scene.dark if role == "dark" else scene.reference
        if source is None:
            raise L3FBenchError(f"Scene '{scene.name}' of {self.name} has no reference.")
        return source

    def path(self, source: Source) -> Path:
        return (self.folder / source.path).resolve()

    def verified_path(self, source: Source) -> Path:
        """The source's path, after checking that its hash matches the manifest."""
        path = self.path(source)
        if not path.exists():
            raise L3FBenchError(f"{path} is missing; {self.folder / MANIFEST_NAME} lists it.")
        if source_hash(path, self.cache, source.options.index) != source.sha256:
            raise L3FBenchError(
                f"{path} has changed since it was ingested into {self.name}. "
                f"Put the original back, or accept it with `{self.ingest_command}`."
            )
        return path

    def content_key(self, scene: Scene, role: Role) -> str:
        """A cache key for `views(scene, role)`. Verifies the file first."""
        source = self.source(scene, role)
        self.verified_path(source)
        return scene.content_key(source)

    def pair_key(self, scene: Scene) -> str:
        """Verify the scene's files, and return its `pair_key`."""
        for source in scene.sources:
            self.verified_path(source)
        return scene.pair_key

    def learning_key(self, split: Split) -> str:
        """A hash of what a method learns from a split. Without training pairs, the gain is the exposure."""
        keys = sorted(scene.pair_key for scene in self.scenes(split) if scene.reference)
        return hash_values(self.manifest.exposure if split == "train" and not keys else keys)

    def views(self, scene: Scene, role: Role) -> StoredViews:
        """All views as (row, column, y, x, RGB) in their stored type, oriented. Decodes on each call."""
        source = self.source(scene, role)
        return scene.orientation.apply(read_recorded(self.verified_path(source), source.options))

    def cached_views(self, scene: Scene, role: Role, shape: Grid) -> StoredViews:
        """The central `shape` views, mirrored where the capture ends. Read-only, and decoded only once."""
        window = Window.central(scene.oriented_grid, shape)
        key = hash_values(self.content_key(scene, role), shape, code_version())
        return self.cache.array("views", key, lambda: take_views(self.views(scene, role), window).copy())

    def field(self, scene: Scene, role: Role, shape: Grid | None = None, rings: int = 0) -> LightField:
        """The central `shape` views (all by default) plus `rings` of neighbours, as float32 in [0, 1]."""
        window = Window.central(scene.oriented_grid, shape or scene.oriented_grid).grown(rings)
        return to_float(take_views(self.views(scene, role), window))

    def pair(self, scene: Scene, shape: Grid | None = None, rings: int = 0) -> tuple[LightField, LightField]:
        """The dark `field` with its `rings`, and the reference without them, decoded in two threads."""
        with ThreadPoolExecutor(1) as pool:
            reference = pool.submit(self.field, scene, "reference", shape)
            return self.field(scene, "dark", shape, rings), reference.result()

    def disparity(self, scene: Scene) -> Image | None:
        """The central view's ground-truth disparity as (y, x), or None."""
        return None if scene.disparity is None else read_pfm(self.verified_path(scene.disparity))
