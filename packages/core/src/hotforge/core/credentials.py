"""Keeps passwords and tokens out of text that people share: messages, logs, reports and bundles."""

HIDDEN = "***"

_WORDS = ("://", "key", "token", "secret", "pass", "credential", "authorization")
_KEYS = ("api", "access", "secret", "private", "licen[cs]e", "signing", "auth", "encryption")
_ENDINGS = (
    *(f"{kind}{separator}key" for kind in _KEYS for separator in ("", "[_-]")),
    "(?-i:[A-Z0-9]_)key",
    *("token", "secret", "password", "passwd", "passphrase", "credential", "credentials"),
)
"""How the name of a secret ends. A bare "key" is too often something else, as in `sort --key=2`."""
_VALUE = r"""(?:\\?"[^"\n]*"|\\?'[^'\n]*'|[^\s'"&;|<>])+"""
_NO_SECRET = r"""(?![\\"']*(?:\$|\*\*\*|(?:[01]|on|off|yes|no|true|false)(?![^\s'"\\])))"""
"""A variable's name, a switch, or what is hidden already."""


def without_credentials(text: str) -> str:
    """Hide what is in URLs, in NAME=VALUE, after --NAME, and in an Authorization header."""
    lower = text.lower()
    if not any(word in lower for word in _WORDS):
        return text
    import re  # Every task imports this module, and few ever see a secret.

    # A command may print megabytes. `re` skips ahead only to a pattern's first character, so each
    # pattern starts at a punctuation mark, and looks back from there.
    ends_name = "|".join(f"(?<={ending}=)" for ending in _ENDINGS)
    ends_header = "(?<=authorization:) *(?:bearer|basic|token) |(?<=x-api-key:) *"
    # A name alone is a token over HTTP, and only an account over SSH.
    text = re.sub(r"://(?:[^/\s:]*:[^/\s]*|(?:(?<=http://)|(?<=https://))[^/\s]+)@", "://", text)
    for before, value in (
        (r"[?&][\w-]*(?:token|key|secret|password|signature|credential)=", r"[^&#\s'\"]+"),
        (f"=(?:{ends_name})(?!=){_NO_SECRET}", _VALUE),
        (rf"--(?<![\w-]--)[\w-]*(?:{'|'.join(_ENDINGS)}) +(?!-){_NO_SECRET}", _VALUE),
        (f":(?:{ends_header}){_NO_SECRET}", r"[^\s'\"]+"),
    ):
        text = re.sub(f"({before}){value}", rf"\1{HIDDEN}", text, flags=re.IGNORECASE)
    return text
