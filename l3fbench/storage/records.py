"""JSON files that are validated on reading."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from l3fbench.errors import L3FBenchError
from l3fbench.storage.atomic import write_text

# For records to which later formats only added optional fields, so that an earlier file is a valid new one.
FormatVersion = Annotated[Literal[1, 2, 3], AfterValidator(lambda _: 3)]


class Record(BaseModel):
    """Base class of the JSON records. It is immutable, and an unknown or misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants", defer_build=True)


AnyRecord = TypeVar("AnyRecord", bound=Record)


def describe_invalid(path: Path, error: ValidationError) -> L3FBenchError:
    """Turn a pydantic validation error into a short error that names the file and the invalid fields."""
    problems = error.errors()
    if any(each["loc"] == ("format_version",) and isinstance(each["input"], int) for each in problems):
        return L3FBenchError(
            f"{path} has a format_version that this l3fbench does not know. Upgrade l3fbench."
        )
    lines = [f"{'.'.join(map(str, problem['loc'])) or 'file'}: {problem['msg']}" for problem in problems[:5]]
    return L3FBenchError(f"{path} is not valid: {'; '.join(lines)}.")


def read_record(path: Path, kind: type[AnyRecord], migrate: Callable[[Any], Any] | None = None) -> AnyRecord:
    """Read and validate a JSON file. `migrate` first converts its content to today's format."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return kind.model_validate(migrate(json.loads(text))) if migrate else kind.model_validate_json(text)
    except ValidationError as error:
        raise describe_invalid(path, error) from None
    except (OSError, ValueError) as error:
        raise L3FBenchError(f"Cannot read {path} as UTF-8 JSON: {error}") from None


def write_record(path: Path, record: Record) -> None:
    write_text(path, record.model_dump_json(indent=2) + "\n")
