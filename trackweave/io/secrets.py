"""Keeping the passwords in stream addresses out of messages and results."""

import re


def redact(address: str) -> str:
    """Hide the login and all parameters of an address.

    This does not parse the URL, because passwords are typed unescaped ("p@ss/word#1") and some cameras take them as
    parameters in the path. All before the last "@" goes, and all after the first "?" or "=".
    """
    scheme = found[0] if (found := re.match(r"\w+:/+", address)) else ""
    rest = address.removeprefix(scheme)
    start = rest.rfind("@") + 1
    end = found.end() if (found := re.search("[?=]", rest)) else len(rest)
    if end < start:
        return f"{scheme}***"
    return f"{scheme}{'***@' if start else ''}{rest[start:end]}{'***' if end < len(rest) else ''}"
