"""What the self-contained HTML pages share."""

import base64
from collections.abc import Iterable
from html import escape


def document(title: str, style: str, body: str) -> str:
    """`title` is text, and `body` is markup."""
    head = f'<meta charset="utf-8"><title>{escape(title)}</title><style>{style}</style>'
    return f'<!DOCTYPE html><html lang="en"><head>{head}</head><body><h1>{escape(title)}</h1>{body}</body></html>\n'


def paragraphs(texts: Iterable[str], kind: str) -> str:
    """One for each text that is not empty. `kind` is their class."""
    return "".join(f'<p class="{kind}">{escape(text)}</p>' for text in texts if text)


def image(encoded: bytes, description: str, kind: str = "png") -> str:
    return f'<img src="data:image/{kind};base64,{base64.b64encode(encoded).decode()}" alt="{escape(description)}">'
