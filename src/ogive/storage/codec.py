"""Between Python's objects and strict JSON, by a table of the kinds of object that are stored.

An object is written as {"is": its kind, key: value, ...}. Reading makes only the kinds in the
table, and checks each value against the annotation of the field that it goes to.
"""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from ogive.engine.locks import cached_property

TAG = "is"
PLAIN = frozenset({str, int, bool, NoneType})


class Unreadable(ValueError):
    """What is wrong with a file's content, in lower case."""


class Unknown(Unreadable):
    """A kind, a key or a choice of word that this release does not have."""


class Unstorable(TypeError):
    """A value that is of no kind in the table."""


@dataclass(frozen=True)
class StoredClass:
    """`keys` lists what is stored: "key", or "key=field" where Python's name is another.

    Each is read from the object's attribute, or from what `parts` gives, and passed by name to the
    class, or to `make`. `rest` gives the fields that are not stored and have no default.
    """

    name: str
    cls: type
    keys: str = ""
    make: Callable[..., Any] | None = None
    parts: Callable[[Any], Sequence[Any]] | None = None
    rest: Callable[[dict[str, Any]], dict[str, Any]] | None = None

    @cached_property
    def fields(self) -> dict[str, str]:
        return {key.split("=")[0]: key.split("=")[-1] for key in self.keys.split()}

    @cached_property
    def hints(self) -> dict[str, Any]:
        maker: Any = self.make or self.cls
        own = get_type_hints(maker)
        return own or get_type_hints(maker.__init__)


class Codec:
    def __init__(self, kinds: Iterable[StoredClass]) -> None:
        kinds = list(kinds)
        self._by_name = {kind.name: kind for kind in kinds}
        self._by_class = {kind.cls: kind for kind in kinds}

    def write(self, value: Any) -> Any:
        value = _native(value)
        if type(value) in PLAIN or (type(value) is float and math.isfinite(value)):
            return value
        if isinstance(value, list):
            return value if _is_plain(value) else [self.write(each) for each in value]
        if isinstance(value, dict) and TAG not in value and all(type(x) is str for x in value):
            return {key: self.write(each) for key, each in value.items()}
        kind = self._by_class.get(type(value))
        if kind is None:
            raise Unstorable(f"it holds a {type(value).__name__}, which a file cannot")
        fields = kind.fields
        parts = kind.parts(value) if kind.parts else [getattr(value, x) for x in fields.values()]
        return {TAG: kind.name} | {
            key: self.write(_conformed(part, kind.hints.get(field, Any), writing=True))
            for (key, field), part in zip(fields.items(), parts, strict=True)
        }

    def read(self, value: Any) -> Any:
        if isinstance(value, list):
            return value if _is_plain(value) else [self.read(each) for each in value]
        if not isinstance(value, dict):
            return value
        if TAG not in value:
            return {key: self.read(each) for key, each in value.items()}
        if (kind := self._by_name.get(value[TAG])) is None:
            raise Unknown(f"an object of the kind {value[TAG]!r:.60}")
        for key in value.keys() - kind.fields.keys() - {TAG}:
            raise Unknown(f"the key {key!r:.60} in its {kind.name}")
        fields = {}
        for key, field in kind.fields.items():
            if key in value:  # a key that was added later takes its field's default
                part = self.read(value[key])
                try:
                    fields[field] = _conformed(part, kind.hints.get(field, Any), writing=False)
                except Unknown as error:
                    raise Unknown(f"{error} as the {key} of its {kind.name}") from None
                except Unreadable as error:
                    raise Unreadable(f"in its {kind.name}, {key} has {error}") from None
        return (kind.make or kind.cls)(**fields, **(kind.rest(fields) if kind.rest else {}))


def _native(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) and value.dtype.kind in "biufU" else value


def _is_plain(values: Sequence[Any]) -> bool:
    """One look clears a million levels or numbers."""
    types = set(map(type, values))
    numbers = values if types == {float} else (x for x in values if type(x) is float)
    return types <= PLAIN or (types - {float} <= PLAIN and math.isfinite(sum(numbers)))


def _conformed(value: Any, hint: Any, *, writing: bool) -> Any:
    """The value as its annotation has it. For writing, any annotated collection is a list."""
    if hint is Any:
        return value
    value, origin, args = _native(value), get_origin(hint) or hint, get_args(hint)
    conformed = functools.partial(_conformed, writing=writing)
    if hasattr(origin, "__value__"):  # an alias made by `type`, as NDArray is in newer NumPy
        return conformed(value, origin.__value__[args] if args else origin.__value__)
    if origin in (Union, UnionType):
        unknown = None
        for each in args:
            try:
                return conformed(value, each)
            except Unknown as error:
                unknown = error
            except Unreadable:
                continue
        if unknown:
            raise unknown
    elif origin is Literal:
        if type(value) in PLAIN and value in args:
            return value
        if type(value) is str:
            raise Unknown(f"{value!r:.60}")
    elif origin in (tuple, list, Sequence, frozenset) and args:
        if isinstance(value, tuple | list | range | frozenset):
            is_fixed = origin is tuple and args[-1] is not ...
            if not is_fixed or len(args) == len(value):
                hints = args if is_fixed else [args[0]] * len(value)
                items = list(value) if args == (Any,) else list(map(conformed, value, hints))
                return items if writing or origin is Sequence else origin(items)
    elif origin in (dict, Mapping) and args:
        if isinstance(value, Mapping):
            return {conformed(k, args[0]): conformed(x, args[1]) for k, x in value.items()}
    elif origin is np.ndarray and args:
        scalar = get_args(args[1])[0]
        if isinstance(value, np.ndarray) and (scalar is Any or not isinstance(scalar, type)):
            return value
        if isinstance(value, np.ndarray) and np.can_cast(value.dtype, scalar, "same_kind"):
            return value.astype(scalar, copy=False)
    elif (hint is float and type(value) is int) or isinstance(value, origin):
        return value
    raise Unreadable(f"an unexpected {type(value).__name__}")
