"""Keeps passwords and tokens out of text that people share: messages, logs and reports."""


def without_credentials(text: str) -> str:
    """Remove the user name, the password and any token from each URL in the text."""
    if "://" not in text:
        return text
    import re  # Every task imports this module, and few ever see a URL.

    # A name alone is a token over HTTP, and only an account over SSH.
    text = re.sub(r"(?<=://)[^/\s:]*:[^/\s]*@|(?:(?<=http://)|(?<=https://))[^/\s]+@", "", text)
    parameter = r"[?&][\w-]*(?:token|key|secret|password|signature|credential)="
    return re.sub(rf"({parameter})[^&#\s'\"]+", r"\1***", text, flags=re.IGNORECASE)
