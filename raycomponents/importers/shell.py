"""The little that importers need to know about containers' commands."""

import re
from collections.abc import Sequence

from ..core.merge import Manifest

_KUBERNETES_REFERENCE = re.compile(r"\$\$|\$\(([-.\w]+)\)")


def is_expanded(text: str) -> bool:
    """Whether Kubernetes may rewrite it in a command or an env value. In our options it would stay as it is."""
    return bool(_KUBERNETES_REFERENCE.search(text))


def script_of(words: Sequence[str]) -> str | None:
    """The script in a command such as [bash, -c, SCRIPT]."""
    is_shell = len(words) >= 3 and re.fullmatch(r"(\S*/)?(ba|da)?sh( -\w+)* -\w*c\w*( --)?", " ".join(words[:-1]))
    return words[-1].strip() if is_shell else None


def split_ending(script: str, ending: str) -> tuple[str, str] | None:
    """What comes before the script's last command, and that command, if it matches the pattern `ending`."""
    script = script.replace("\\\n", "").strip().rstrip(";")
    match = re.fullmatch(rf"(?:((?s:.*?))\s*(?:;|&&|\n)\s*)??(?:exec |eval )?({ending})", script)
    return (match[1] or "", match[2]) if match else None


def with_shell_references(script: str, container: Manifest) -> str:
    """Has the shell fill in each $(NAME) that Kubernetes would have. Any other is a command substitution."""
    defined = {variable.get("name") for variable in container.get("env", [])}

    def rewrite(match: re.Match[str]) -> str:
        name = match[1]
        if name is None:
            return "$"
        if name not in defined and not (container.get("envFrom") and name.isupper()):
            return match[0]
        return f"'\"${{{name}}}\"'" if _ends_in_single_quotes(script[: match.start()]) else f"${{{name}}}"

    return _KUBERNETES_REFERENCE.sub(rewrite, script)


def _ends_in_single_quotes(script: str) -> bool:
    unclosed = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*(?:"|\Z)""", "", script)
    return "'" in unclosed
