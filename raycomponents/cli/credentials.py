"""From a kubeconfig to an HTTP client. kr8s reads the file and runs its credential plugins."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from kr8s._auth import KubeAuth

from .errors import Failure
from .target import Target

_TIMEOUT = httpx.Timeout(30, connect=5)
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


async def sign_in(target: Target) -> tuple[httpx.AsyncClient, str]:
    """The client, and the namespace to work in."""
    auth = KubeAuth(kubeconfig=target.kubeconfig, context=target.context)
    try:
        with _passing_temporary_files():
            await auth.reauthenticate()
            verify = await auth.ssl_context()  # type: ignore[no-untyped-call]
        client = httpx.AsyncClient(
            base_url=auth.server,
            headers={"User-Agent": "raycomponents", **_authorization(auth.token)},
            verify=verify,
            proxy=auth.proxy,
            timeout=_TIMEOUT,
            # Each forwarded connection holds one of its own.
            limits=httpx.Limits(max_connections=None),
        )
    except Exception as error:  # A damaged file or a failing plugin can raise anything.
        # A YAML error goes on to quote the file, which holds keys.
        cause = str(error).partition("\n")[0]
        raise Failure(f"cannot use the kubeconfig: {cause}. Check --kubeconfig, KUBECONFIG and --context.") from None

    async def name_server(request: httpx.Request) -> None:
        request.extensions["sni_hostname"] = auth.tls_server_name

    client.event_hooks["request"].append(name_server)
    return client, target.namespace or _default_namespace(auth)


def _authorization(token: str | None) -> dict[str, str]:
    """httpx would quote a header that it cannot send."""
    if not (token := (token or "").strip()):
        return {}
    if not re.fullmatch("[ -~]+", token):
        raise ValueError("its token holds a line break or another stray character")
    return {"Authorization": f"Bearer {token}"}


def _default_namespace(auth: KubeAuth) -> str:
    """kr8s gives the current context's namespace even when another context is chosen."""
    if auth.active_context:
        return str(auth.kubeconfig.get_context(auth.active_context).get("namespace") or "default")
    return _OWN_NAMESPACE.read_text().strip()


@contextmanager
def _passing_temporary_files() -> Iterator[None]:
    """kr8s writes the client's private key to a temporary file, and never removes it."""
    usual = tempfile.tempdir
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        try:
            yield
        finally:
            tempfile.tempdir = usual
