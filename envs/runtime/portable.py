"""Calls that can be sent to another process, even if a script or a notebook defines their code."""

import pickle
from functools import partial
from typing import Any, NoReturn, TypeVar

from ..errors import UserError
from . import user_code

Result = TypeVar("Result")


class PortableCall(partial[Result]):
    """Pickling and unpickling it never fail. If they would, calling the copy raises a UserError.

    The sender then has one failure to handle, by making the call itself.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            content = user_code.dumps(partial(self.func, *self.args, **self.keywords))
        except Exception as error:
            return partial, (_refuse, repr(error))
        return partial, (_load_and_call, content)


def _load_and_call(content: bytes) -> Any:
    try:
        call = pickle.loads(content)
    except Exception as error:
        _refuse(repr(error))
    return call()


def _refuse(cause: str) -> NoReturn:
    raise UserError(f"The environment's maker or its arguments cannot be pickled: {cause}")
