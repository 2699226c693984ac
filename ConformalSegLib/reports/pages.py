"""What the self-contained HTML pages share."""

import base64
from html import escape


def document(title: str, style: str, body: str) -> str:
    """`title` is text, and `body` is markup."""
    head = f'<meta charset="utf-8"><title>{escape(title)}</title><style>{style}</style>'
    return f'<!DOCTYPE html><html lang="en"><head>{head}</head><body><h1>{escape(title)}</h1>{body}</body></html>\n'


def image(png: bytes, description: str) -> str:
    return f'<img src="data:image/png;base64,{base64.b64encode(png).decode()}" alt="{escape(description)}">'
