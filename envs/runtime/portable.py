"""Calls that can be sent to another process, even if a script or a notebook defines their code."""

import io
import pickle
from functools import partial
from typing import Any, NoReturn, TypeVar

import cloudpickle

from ..errors import UserError
from . import user_code

Result = TypeVar("Result")


class PortableCall(partial[Result]):
    """Pickling and unpickling it never fail. If they would, calling the copy raises a UserError.

    The sender then has one failure to handle, by making the call itself.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            _Pickler(content := io.BytesIO()).dump(partial(self.func, *self.args, **self.keywords))
        except Exception as error:
            return partial, (_refuse, repr(error))
        return partial, (_load_and_call, content.getvalue())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        by_path = user_code.reduce(value)
        return super().reducer_override(value) if by_path is NotImplemented else by_path


def _load_and_call(content: bytes) -> Any:
    try:
        call = pickle.loads(content)
    except Exception as error:
        _refuse(repr(error))
    return call()


def _refuse(cause: str) -> NoReturn:
    raise UserError(f"The environment's maker or its arguments cannot be pickled: {cause}")
