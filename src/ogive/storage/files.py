"""Writing a saved fit whole or not at all, and reading one with every check."""

import contextlib
import hashlib
import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ogive.errors import DataError, SpecificationError
from ogive.storage.codec import Unknown, Unreadable, Unstorable
from ogive.storage.encoders import FUNCTIONS
from ogive.storage.expressions import Functions
from ogive.storage.schema import CODEC, Saved

FilePath: TypeAlias = str | os.PathLike[str]

FORMAT, VERSION = "ogive fit", 1


def write(saved: Saved, path: FilePath) -> None:
    try:
        content = CODEC.write(saved)
    except Unstorable as error:
        raise SpecificationError(
            f"The fit cannot be saved: {error}. Use numbers, text or dates for levels and for a "
            "formula's constants."
        ) from None
    _checked(content, None)  # a file that would not open is never written
    text = _text(content)
    heading = _text({"format": FORMAT, "version": VERSION, "checksum": _checksum(text)})
    _replace(Path(path).expanduser().resolve(), f'{heading[:-1]},\n"fit":{text}}}\n')


def _text(content: Any) -> str:
    return json.dumps(content, allow_nan=False, separators=(",", ":"))


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _replace(path: Path, text: str) -> None:
    """The new file takes the old one's place only when all of it is on the disk."""
    # Renaming would pass over a file's protection, and would remove a pipe or a device.
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise OSError(f"{path} is not a file that can be written. Save the fit under another name.")
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("x", encoding="ascii") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, partial)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def read(path: FilePath, functions: Functions) -> Saved:
    raw = Path(path).expanduser().read_bytes()
    try:
        file = json.loads(raw)
    except (ValueError, RecursionError):
        if FORMAT.encode() in raw[:100]:
            raise _damaged(path, "it is cut short, or is no longer JSON") from None
        file = None
    if not isinstance(file, dict) or file.get("format") != FORMAT:
        raise DataError(f"{path} is not a fit that ogive saved.")
    version = file.get("version")
    if type(version) is not int or version < 1:
        raise _damaged(path, "it has no version")
    if version > VERSION:
        raise newer(path, f"is in format {version}, and this release reads up to {VERSION}")
    try:
        # Writing the text again, which is slow, is needed only if the file has been reformatted.
        own = raw.partition(b'\n"fit":')[2].rstrip()[:-1].decode(errors="replace")
        checksum = file.get("checksum")
        if _checksum(own) != checksum and _checksum(_text(file.get("fit"))) != checksum:
            raise Unreadable("it has changed since it was saved")
        return _checked(file["fit"], functions)
    except SpecificationError:
        raise
    except Unknown as error:
        raise newer(path, f"has {error}") from None
    except Exception as error:  # NumPy, pandas and the classes each refuse in their own way
        cause = str(error) if isinstance(error, Unreadable) else f"{type(error).__name__}: {error}"
        raise _damaged(path, cause) from error


def _damaged(path: FilePath, cause: str) -> DataError:
    return DataError(f"{path} is damaged: {cause:.300}. Restore it from a copy, or save it again.")


def newer(path: FilePath, sign: str) -> DataError:
    return DataError(f"{path} was saved by a newer ogive: it {sign}. Upgrade ogive to open it.")


def _checked(content: Any, functions: Functions | None) -> Saved:
    token = FUNCTIONS.set(functions)
    try:
        saved = CODEC.read(content)
    finally:
        FUNCTIONS.reset(token)
    if not isinstance(saved, Saved):
        raise Unreadable("it holds no fit")
    _check_sizes(saved)
    variables = {variable.name: variable for variable in saved.variables}
    vars(saved.sample).update(variables=variables, unfitted=saved.unfitted)
    return saved


def _check_sizes(saved: Saved) -> None:
    """The compiled loops trust that parameters and columns match."""
    record, equations = saved.record, saved.sample.equations
    parameters, theta = record.parameters, len(record.theta_scale)
    size, shown = len(parameters), int(np.count_nonzero(record.reported))
    shapes: list[tuple[Any, tuple[int, ...]]] = [
        *((each, (size,)) for each in (record.values, record.reported)),
        *((each, (shown,)) for each in (record.solved, record.held)),
        *((each.params, (shown,)) for each in record.maxima),
        (record.jacobian, (shown, theta)),
        *((each, (theta, theta)) for each in (record.covariance.matrix, record.covariance.floor)),
    ]
    for index in parameters.equations:
        encoder = equations[index.design].encoder
        shapes.append((record.values[index.span], (len(encoder.names),)))
        if relations := record.relations[index.design]:
            columns = len(encoder.names) + (not encoder.intercept)
            if index.role != "cut" and len(relations.sizes) > columns:  # with the varying slopes'
                cuts = [x for x in parameters.equations if x.role == "cut"]
                columns += sum(len(equations[x.design].encoder.names) for x in cuts[:1])
            shapes += [(relations.null, (columns, len(relations.omitted)))]
            shapes += [(relations.sizes, (columns,))]
    if means := saved.sample.panel_means:
        shapes.append((means.values, (len(means.names), len(means.known))))
    if history := saved.sample.history:
        shapes.append((history.initial, (len(history.known),)))
    spans = [x.span for x in parameters.equations] + [x.span for x in parameters.ancillary]
    if not all(0 <= span.start <= span.stop <= size for span in spans) or any(
        array is not None and array.shape != shape for array, shape in shapes
    ):
        raise Unreadable("the sizes of its parts do not agree")
