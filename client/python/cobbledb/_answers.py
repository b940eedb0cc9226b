"""What reads return. Views and arrays share the reply's memory, and keep it alive."""

import json
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import Error
from ._native import Reply
from ._requests import EPOCH, MICROSECOND

T = TypeVar("T")

_MISSING = 1  # Every higher code is an error.
_F32, _F16 = 0, 1
_NO_EVENT = -(2**63)


class _Outcome:
    __slots__ = ("_reply",)
    _reply: Reply

    @property
    def errors(self) -> dict[int, Error]:
        """The keys that failed, by position."""
        errors = {}
        for index, code in enumerate(self._reply.codes()):
            try:
                if code > _MISSING:
                    self._reply.value(index)
            except Error as error:
                errors[index] = error.with_traceback(None)
        return errors

    @property
    def commits(self) -> list[int]:
        """The commit that each answer is true as of; 0 for a key that failed."""
        return self._reply.commits()

    @property
    def version(self) -> int:
        """The table's version that all the answers are from. May be 0 if every key failed."""
        return self._reply.version()


class Answers(_Outcome, Sequence[T | None]):
    """An answer for each key, in the order asked, with None for a missing key.

    Reaching a key that failed raises its error. `errors` lists those without raising."""

    __slots__ = ("_answer",)

    def __init__(self, reply: Reply, answer: Callable[[int], T | None]) -> None:
        self._reply = reply
        self._answer = answer

    def __len__(self) -> int:
        return len(self._reply)

    def __iter__(self) -> Iterator[T | None]:
        return map(self._answer, range(len(self._reply)))

    @overload
    def __getitem__(self, index: int) -> T | None: ...
    @overload
    def __getitem__(self, index: slice) -> list[T | None]: ...
    def __getitem__(self, index: int | slice) -> T | list[T | None] | None:
        positions = range(len(self._reply))
        if isinstance(index, slice):
            return list(map(self._answer, positions[index]))
        return self._answer(positions[operator.index(index)])

    def __repr__(self) -> str:
        missing = self._reply.codes().count(_MISSING)
        return f"<Answers for {len(self)} keys: {missing} missing, {len(self.errors)} failed>"


@dataclass(frozen=True, slots=True)
class Passage:
    index: int
    """In its page, from 0."""
    score: float
    """0 unless it was selected."""
    text: str
    fields: dict[str, Any]


def _object(text: str) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(text) if text else {}
    return fields


def passages_at(reply: Reply, index: int) -> list[Passage] | None:
    if (passages := reply.passages(index)) is None:
        return None
    return [Passage(at, score, text, _object(fields)) for at, score, text, fields in passages]


def _matrix(precision: int, dimension: int, rows: memoryview) -> NDArray[np.floating[Any]]:
    if precision in (_F32, _F16):
        return np.frombuffer(rows, "<f4" if precision == _F32 else "<f2").reshape(-1, dimension)
    scaled = np.frombuffer(rows, [("scale", "<f4", (1,)), ("steps", "i1", (dimension,))])
    numbers: NDArray[np.float32] = scaled["scale"] * scaled["steps"]
    return numbers


class Page:
    """Each part is decoded when it is first used. One that was not asked for is empty."""

    def __init__(
        self,
        metadata: str,
        models: list[tuple[str, int, int, memoryview]],
        passages: Callable[[], list[Passage] | None],
    ) -> None:
        self._metadata, self._models, self._passages = metadata, models, passages

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """All its fields but `url` and `passages`."""
        return _object(self._metadata)

    @cached_property
    def passages(self) -> list[Passage]:
        return self._passages() or []

    @cached_property
    def embeddings(self) -> dict[str, NDArray[np.floating[Any]]]:
        """For each model, a row for each passage. f32 and f16 are views; i8 becomes float32."""
        return {model[0]: _matrix(*model[1:]) for model in self._models}


def page_at(reply: Reply, index: int) -> Page | None:
    page = reply.page(index)
    return page and Page(*page, partial(passages_at, reply, index))


class Features(_Outcome):
    """A row for each entity and a column for each of `names`, in the order asked."""

    def __init__(self, reply: Reply, names: tuple[str, ...], dtype: DTypeLike) -> None:
        numbers, is_partial, newest_us, reached = reply.matrix()
        codes = np.frombuffer(reply.codes(), np.uint8)
        self._reply = reply
        self.names = names
        self.unchecked_matrix: NDArray[np.floating[Any]] = np.frombuffer(numbers, dtype).reshape(
            len(reply), len(names)
        )
        """Like `matrix`, but a row that failed is all NaN. Consult `failed`."""
        self.missing: NDArray[np.bool_] = codes == _MISSING
        """For each row, whether the entity was never seen. It has the values for no events."""
        self.failed: NDArray[np.bool_] = codes > _MISSING
        self.partial = tuple(name for name, flag in zip(names, is_partial, strict=True) if flag)
        """The features whose window starts before their events do, or with a column never seen."""
        self.newest_event: datetime | None = (
            None if newest_us == _NO_EVENT else EPOCH + newest_us * MICROSECOND
        )
        self.windows_reach_it = bool(reached)
        """If not, every window is empty: the events have stopped coming."""

    @property
    def matrix(self) -> NDArray[np.floating[Any]]:
        """Read-only, with NaN for null. If any entity failed, this raises its error."""
        if self.failed.any():
            self._reply.value(int(self.failed.argmax()))
        return self.unchecked_matrix


def names_in(reply: Reply) -> tuple[str, ...]:
    """The table's features, as the node with the latest commit lists them."""
    commits = reply.commits()
    return tuple(str(reply.value(commits.index(max(commits))) or b"", "ascii").split(","))
