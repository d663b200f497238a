"""What Kubernetes accepts as a name or a label."""

import re

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"

# A StatefulSet or CronJob with a longer name is accepted, and then never makes a pod.
_LONGEST = {"StatefulSet": 52, "CronJob": 52, "Service": 63, "Job": 63}


def longest(kind: str) -> int:
    return _LONGEST.get(kind, 253)


def _checked(text: str, pattern: str, limit: int, rule: str) -> str:
    if len(text) > limit:
        raise ValueError(f"has {len(text)} characters; shorten it to at most {limit}")
    if not re.fullmatch(pattern, text):
        raise ValueError(rule)
    return text


def entry_name(text: str) -> str:
    rule = "must be lower-case letters, digits and dashes, start with a letter, and not end with a dash"
    return _checked(text, f"(?=[a-z]){_LABEL}", 63, rule)


def dns_label(text: str) -> str:
    return _checked(text, _LABEL, 63, "must be lower-case letters, digits and dashes, with no dash at either end")


def dns_name(text: str) -> str:
    rule = "must be lower-case letters, digits, dashes and dots, as in ray.example.com"
    return _checked(text, rf"{_LABEL}(\.{_LABEL})*", 253, rule)


def label_key(text: str) -> str:
    rule = "is not a valid key; write it like team or example.com/team, with at most 63 characters after the slash"
    return _checked(text, rf"({_LABEL}(\.{_LABEL})*/)?{_WORD}", 317, rule)


def label_value(text: str) -> str:
    rule = "must be letters, digits, dashes, dots and underscores, with a letter or digit at each end"
    return _checked(text, f"({_WORD})?", 63, rule)


def env_name(text: str) -> str:
    return _checked(
        text, r"[-._A-Za-z][-._A-Za-z0-9]*", 180, "must be letters, digits and _, and not start with a digit"
    )


def image(text: str) -> str:
    return _checked(text, r"[A-Za-z0-9][-\w./:@\[\]]*", 512, "is not an image; write it like rayproject/ray:2.61.0")


def absolute_path(text: str) -> str:
    return _checked(text, r"/[^\0\n]*", 4096, "must start with /")
