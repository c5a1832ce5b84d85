"""Connecting to a Ray cluster, or starting a private one on this machine."""

import contextlib
import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

import loky

from ..contract import UserError

SECONDS_TO_CONNECT = 10.0
_FORWARDED = ("WANDB_MODE", "WANDB_PROJECT", "WANDB_ENTITY")  # never the API key
_HOMES = ("HOME", "USERPROFILE")


@contextlib.contextmanager
def connected(address: str) -> Iterator[Mapping[str, str]]:
    """Connect, and yield the environment variables that every worker needs."""
    with contextlib.ExitStack() as stack:
        options = {}
        environ = {name: os.environ[name] for name in _FORWARDED if name in os.environ}
        if not (is_local := address.lower() == "local") and address.lower() != "auto":
            _require_reachable(address)
        import ray

        if ray.is_initialized():
            raise UserError("This process is already connected to Ray. Call ray.shutdown() first.")
        with contextlib.ExitStack() as startup:
            if is_local:
                options = {"num_cpus": loky.cpu_count(), "include_dashboard": False}
                environ |= {name: os.environ[name] for name in _HOMES if name in os.environ}
                home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="troupe-")))
                startup.enter_context(_environment(loopback_variables(home)))
                stack.enter_context(_private_cluster())
            stack.callback(ray.shutdown)
            try:
                ray.init(address.lower(), logging_level=logging.ERROR, **options)
            except Exception as error:  # Ray raises many types
                cause = " ".join(str(error).split()).rstrip(".")
                raise UserError(f"Cannot use Ray at {address}: {cause}.") from None
        yield environ


@contextlib.contextmanager
def _private_cluster() -> Iterator[None]:
    """Ray reads its token, and whether it keeps to loopback, only once in a process."""
    from ray._private import ray_constants
    from ray._private.authentication_test_utils import reset_auth_token_state

    reset_auth_token_state()
    before, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before
        reset_auth_token_state()


def loopback_variables(home: Path) -> dict[str, str]:
    """Variables with which a new Ray node listens on loopback, and calls no other host.

    Even with usage statistics off, Ray asks the cloud's metadata address where it is, unless its
    home folder has a cluster's config.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means loopback
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",  # or any other user of the machine could run code as this one
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        **dict.fromkeys(_HOMES, str(home)),
        "PYTHONUSERBASE": site.getuserbase(),
    }


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _require_reachable(address: str) -> None:
    """Fail quickly, since Ray itself would retry for many minutes."""
    try:
        url = urlsplit(address if "//" in address else f"//{address}")
        if not (url.hostname and url.port):
            raise ValueError
        socket.create_connection((url.hostname, url.port), SECONDS_TO_CONNECT).close()
    except ValueError:
        raise UserError(f"--ray takes local, auto or HOST:PORT, not {address[:80]!r}.") from None
    except OSError as error:
        raise UserError(
            f"No Ray cluster answers at {address}: {error.strerror or error}. "
            "Start one there with `ray start --head`, or give --ray local."
        ) from None
