import pytest

from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.speed import commands, timing


def checkout(folder, body):
    (folder / "l3fbench").mkdir()
    (folder / "l3fbench" / "__init__.py").touch()
    (folder / "l3fbench" / "__main__.py").write_text(f"import sys, numpy\n{body}\n")
    return folder


def test_the_other_release_is_the_one_that_runs(tmp_path):
    cases = commands.release_cases(True, checkout(tmp_path, "numpy.save(sys.argv[3], 7)"))
    result, seconds, _ = next(cases).plain()
    assert (result == 7).all() and seconds > 0


def test_a_release_that_fails_gives_no_time(tmp_path):
    with pytest.raises(L3FBenchError, match=r"(?s)lfmerge .* failed.*ValueError: no such method"):
        timing.measure_speed(
            ["releases"], quick=True, against=checkout(tmp_path, "raise ValueError('no such method')")
        )


def test_the_stage_needs_a_checkout(tmp_path):
    with pytest.raises(UsageError, match="--against"):
        timing.measure_speed(["releases"])
    with pytest.raises(UsageError, match="not a checkout"):
        timing.measure_speed(["releases"], against=tmp_path)
