import errno
import os

import numpy as np
import pandas as pd
import pytest

from l3fbench.errors import L3FBenchError
from l3fbench.storage import cache as cache_module
from l3fbench.storage.atomic import atomic_file, atomic_folder, write_text
from l3fbench.storage.cache import Cache
from l3fbench.storage.owned_files import OwnedFiles
from l3fbench.storage.tables import read_csv, write_csv
from l3fbench.storage.workspace import file_name


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), atomic_file(path) as scratch:
        scratch.write_text("ne")
        raise OSError("full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.txt", "old")]


def test_names_stay_text_through_csv(tmp_path):
    names = ["007", "NA", "=1+1", "'=x", "-a", "@b", "'plain", 'café, "x"', "1e3"]
    write_csv(
        tmp_path / "t.csv", pd.DataFrame({"scene": names, "value": [-0.1, np.inf, np.nan, *[1 / 3] * 6]})
    )
    assert "\n'=1+1," in (tmp_path / "t.csv").read_text()
    table = read_csv(tmp_path / "t.csv", text=["scene"], numbers=["value"])
    assert table.scene.tolist() == names
    np.testing.assert_array_equal(table.value[:4], [-0.1, np.inf, np.nan, 1 / 3])


def table_of(folder, text):
    (folder / "t.csv").write_bytes(text.encode())
    return read_csv(folder / "t.csv", text=["scene"], numbers=["value"])


@pytest.mark.parametrize(
    "text",
    [
        'scene,value\n"a, b",1234.5\nc,-0.125\n',
        "Scene;Value\r\na, b;1234,5\r\nc;-0,125\r\n;\r\n",
        "sep=;\nscene;value\na, b;1.234,5\nc;\N{MINUS SIGN}0,125",
        "scene\tvalue\t\ra, b\t1,234.5\t\rc\t-0.125\t\r",
        'Results, May\n\nvalue, scene\n1234.5, "a, b"\nvalue, scene\n-0.125, c\n',
    ],
)
def test_tables_read_alike_however_a_spreadsheet_saved_them(tmp_path, text):
    assert table_of(tmp_path, text)[["scene", "value"]].to_numpy().tolist() == [
        ["a, b", 1234.5],
        ["c", -0.125],
    ]


def test_clear_numbers_show_how_to_read_the_others(tmp_path):
    assert table_of(tmp_path, "scene;value\na;21,345\nb;0,5\n").value.tolist() == [21.345, 0.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scene|value\na|1\n", "Line 1 .* columns once: scene, value"),
        ("scene,value,Value\na,1,2\n", "columns once: value"),
        ("scene;value\na;1,234\n", "line 2: value '1,234' may be 1.234 or 1234"),
        ("scene;value\na;0,5\nb;1.234\n", "line 3: value '1.234' may be"),
        ('Title\nscene,value\n"two\nlines",1\nb,#DIV/0!\n', "line 5: value '#DIV/0!' is not a number"),
        ("scene,value\na,21,5\n", "Expected 2 fields in line 2"),
        ('scene,value\n"a,1\nb,2\n', "line 2: .* quotation marks"),
    ],
)
def test_an_unclear_table_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(L3FBenchError, match=message):
        table_of(tmp_path, text)


def test_a_failed_write_names_its_file(tmp_path):
    def fill_the_disk(path):
        with atomic_file(path):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match=r"No space left.*a\.txt"):
        fill_the_disk(tmp_path / "a.txt")
    with pytest.raises(OSError) as failure:
        OwnedFiles(tmp_path).make(["tables/a.csv"], lambda staging: fill_the_disk(staging / "tables/a.csv"))
    assert failure.value.filename == str(tmp_path / "tables/a.csv")


def test_file_names_are_distinct_and_stay_in_their_folder():
    names = ["L3F-100", "a/b", "a b", "a-b", "..", "", "é", "è"]
    files = [file_name(name) for name in names]
    assert files[0] == "L3F-100" and len(set(files)) == len(names)
    assert not any("/" in name or name.startswith(".") for name in files)


def test_the_cache_drops_the_least_recently_used(tmp_path, monkeypatch):
    monkeypatch.setenv("L3FBENCH_CACHE_GB", "2.5e-6")
    cache, array = Cache(tmp_path), np.zeros(1000, np.uint8)
    for age, key in enumerate("ab"):
        cache.save_array("k", key, array)
        os.utime(tmp_path / "k" / f"{key}.npy", (age, age))
    cache.load_array("k", "a")
    cache.save_array("k", "c", array)
    assert [cache.load_array("k", key) is not None for key in "abc"] == [True, False, True]
    assert cache.array("k", "large", lambda: np.ones(5000)).sum() == 5000
    assert sum(cache.usage().values()) <= 2500


@pytest.mark.parametrize(("limit_gb", "most_listings"), [("1", 1), ("1e-4", 15)])
def test_saves_rarely_list_the_cache_and_keep_its_limit(tmp_path, monkeypatch, limit_gb, most_listings):
    monkeypatch.setenv("L3FBENCH_CACHE_GB", limit_gb)
    listings, list_files = [], Cache._files
    monkeypatch.setattr(Cache, "_files", lambda cache: listings.append(1) or list_files(cache))
    for key in range(150):
        Cache(tmp_path).save_array("k", str(key), np.zeros(900, np.uint8))
        assert sum(path.stat().st_size for path in tmp_path.glob("k/*")) <= float(limit_gb) * 1e9
    assert len(listings) <= most_listings


def test_an_edit_that_keeps_size_and_date_changes_the_hash(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_module, "_SETTLED_AFTER_SECONDS", -1)
    cache, path = Cache(tmp_path / "cache"), tmp_path / "big"
    path.write_bytes(bytes(2 << 20))
    before, stat = cache.file_hash(path), path.stat()
    while path.stat().st_ctime_ns == stat.st_ctime_ns:
        path.write_bytes(b"x" * (2 << 20))
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert cache.file_hash(path) != before


def test_a_folder_appears_whole_and_replaces_another_only_if_asked(tmp_path):
    folder = tmp_path / "views"

    def write(text, **options):
        with atomic_folder(folder, **options) as staging:
            write_text(staging / "a.txt", text)
            if text == "broken":
                raise OSError("full")

    write("first")
    for text, options in (("second", {}), ("broken", {"replace": True})):
        with pytest.raises(OSError):
            write(text, **options)
        assert list(tmp_path.iterdir()) == [folder] and (folder / "a.txt").read_text() == "first"
    write("third", replace=True)
    assert list(tmp_path.iterdir()) == [folder] and (folder / "a.txt").read_text() == "third"
