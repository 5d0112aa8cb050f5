"""Files of named arrays: .npy, .npz, HDF5 and MATLAB's v5 and v7.3. No pickle is ever loaded.

h5py and SciPy are imported on use, because they take long to import and most commands need neither.
"""

import zipfile
from math import ceil, prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from l3fbench.formats.limits import explain_read_errors
from l3fbench.storage.atomic import atomic_file

Shape = tuple[int, ...]

_MATLAB_CLASSES = {"float32": "single", "float64": "double"}
_MATLAB_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_MATLAB_NUMBERS = {*_MATLAB_CLASSES.values(), *_MATLAB_INTEGERS}
_V73_HEADER = (
    b"MATLAB 7.3 MAT-file, written by l3fbench. HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\0\2IM"
)
_V5_LIMIT_BYTES = 2**31 - 1024


def _kind(path: Path) -> str:
    """The file's format, by suffix and content. A v7.3 .mat is HDF5 with every array's axes reversed."""
    import h5py

    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        return suffix[1:]
    if not h5py.is_hdf5(path):
        return "v5" if suffix == ".mat" else "hdf5"
    with path.open("rb") as file:
        return "v7.3" if file.read(10) == _V73_HEADER[:10] or suffix == ".mat" else "hdf5"


def _npy_shape(file: IO[bytes], size: int) -> Shape | None:
    """The shape in the header of a .npy file of `size` bytes, or None if it holds no real numbers."""
    major, _ = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    if dtype.kind in "uif" and size <= prod(shape) * dtype.itemsize:
        raise EOFError(f"it gives an array the shape {shape}, but lacks the data")
    return shape if dtype.kind in "uif" else None


def array_shapes(path: Path) -> dict[str, Shape]:
    """The shape of each real-valued array by name, read from headers. A .npy's array is named ''."""
    import h5py
    import scipy.io

    shapes: dict[str, Shape | None] = {}

    def note(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.dtype.kind in "uif" and node.shape and name[0] != "#":
            shapes[name] = node.shape[::-1] if kind == "v7.3" else node.shape

    with explain_read_errors(path):
        kind = _kind(path)
        if kind == "npy":
            with path.open("rb") as file:
                shapes[""] = _npy_shape(file, path.stat().st_size)
        elif kind == "npz":
            with zipfile.ZipFile(path) as archive:
                for entry in archive.infolist():
                    with archive.open(entry) as member:
                        shapes[entry.filename.removesuffix(".npy")] = _npy_shape(member, entry.file_size)
        elif kind == "v5":
            shapes = {name: shape for name, shape, held in scipy.io.whosmat(path) if held in _MATLAB_NUMBERS}
        else:
            with h5py.File(path, "r") as hdf5:
                hdf5.visititems(note)
    return {name: shape for name, shape in shapes.items() if shape is not None}


def _is_mostly_written(array: Any) -> bool:
    """Return whether most of an HDF5 array was written. The rest reads as zeros, and may be black views."""
    if array.chunks is None:
        return bool(array.is_virtual or array.id.get_storage_size())
    chunks = prod(ceil(length / chunk) for length, chunk in zip(array.shape, array.chunks, strict=True))
    return bool(2 * array.id.get_num_chunks() > chunks)


def reads_in_parts(path: Path) -> bool:
    """Whether one scene can be read without loading the whole array."""
    return _kind(path) not in ("npz", "v5")


def reads_other_files(path: Path) -> bool:
    """Whether this is an HDF5 file with links, virtual arrays or storage outside itself."""
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:

        def is_outside(name: str, link: object) -> bool | None:
            item = file[name] if isinstance(link, h5py.HardLink) else None
            outside = isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)
            return bool(outside) or isinstance(link, h5py.ExternalLink) or None  # None goes on

        return bool(file.visititems_links(is_outside))


def load_array(path: Path, key: str, part: tuple[int | slice, ...]) -> NDArray[Any]:
    """Load `array[part]` of the array named `key`, with axes ordered as in `array_shapes`."""
    import h5py
    import scipy.io

    with explain_read_errors(path):
        kind = _kind(path)
        if kind == "npy":
            return np.array(np.load(path, mmap_mode="r", allow_pickle=False)[part])
        if kind == "npz":
            with np.load(path, allow_pickle=False) as archive:
                return np.asarray(archive[key][part])
        if kind == "v5":
            # MATLAB packs whole doubles into smaller types; mat_dtype gives them back as v7.3 would.
            return np.asarray(scipy.io.loadmat(path, variable_names=[key], mat_dtype=True)[key][part])
        with h5py.File(path, "r") as file:
            if not _is_mostly_written(file[key]):
                raise EOFError(f"it gives '{key}' the shape {file[key].shape}, but lacks the data")
            return np.asarray(file[key][part[::-1]].T if kind == "v7.3" else file[key][part])


def save_array(path: Path, key: str, array: NDArray[Any], *, mat73: bool = False) -> None:
    """Write one array. A .mat is v5 unless `mat73` is set or the array is too large for v5."""
    import h5py
    import scipy.io

    suffix = path.suffix.lower()
    with atomic_file(path) as scratch:
        if suffix in (".h5", ".hdf5"):
            with h5py.File(scratch, "w") as hdf5:
                hdf5[key] = array
        elif suffix == ".mat" and (mat73 or array.nbytes > _V5_LIMIT_BYTES):
            matlab_class = _MATLAB_CLASSES.get(array.dtype.name, array.dtype.name)
            with h5py.File(scratch, "w", userblock_size=512) as hdf5:
                hdf5.create_dataset(key, data=array.T).attrs["MATLAB_class"] = np.bytes_(matlab_class)
            with scratch.open("rb+") as start:
                start.write(_V73_HEADER)
        else:
            with scratch.open("wb") as file:  # given a name, these would add a suffix to `.NPY`
                if suffix == ".mat":
                    scipy.io.savemat(file, {key: array})
                elif suffix == ".npz":
                    np.savez(file, **dict[str, Any]({key: array}))
                else:
                    np.save(file, array)
