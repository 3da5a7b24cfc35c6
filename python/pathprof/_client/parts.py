"""HTML for a notebook: nothing loaded, and colours that suit either theme.

Names, labels and messages are the users' text, so every value goes in through `text`.
"""

import html
from collections.abc import Iterable
from typing import Any

from .._errors import Json

BLUE, GREEN, AMBER, RED, GREY = "#3b82f6", "#16a34a", "#d97706", "#dc2626", "#8888"
MAX_ROWS = 10

STYLE = f"""<style>
.pathprof {{ font: 13px/1.5 system-ui, sans-serif; max-width: 1100px; overflow-wrap: anywhere }}
.pathprof section {{ max-width: 720px }}
.pathprof h4 {{ margin: 14px 0 4px; font-size: 13px }}
.pathprof p {{ margin: 4px 0 }}
.pathprof small {{ font-size: inherit; font-weight: normal; opacity: .7 }}
.pathprof a {{ color: {BLUE}; margin-right: 12px }}
.pathprof .note {{ border-left: 3px solid; padding-left: 8px }}
.pathprof table {{ width: 100%; border-collapse: collapse; table-layout: fixed; margin: 0;
  font: inherit; color: inherit }}
.pathprof table tr {{ background: none }}
.pathprof table :is(td, th) {{ padding: 1px 8px 1px 0; text-align: left; border: 0 }}
.pathprof .bars td:first-child {{ width: 55% }}
.pathprof .verdict {{ margin: 8px 0; font-size: 15px; font-weight: 600 }}
.pathprof details p {{ padding-left: 16px }}
.pathprof svg {{ display: block; width: 100% }}
</style>"""


def page(body: str) -> str:
    return f'{STYLE}<div class="pathprof">{body}</div>'


def framed(report: str) -> str:
    """The one-file report is the only renderer of a summary, a comparison or an account."""
    fit = (
        "const page = this.contentDocument.body; new ResizeObserver(() => "
        "this.style.height = page.scrollHeight + 32 + 'px').observe(page)"
    )
    style = "width:100%;height:640px;border:0"
    return (
        f'<iframe title="pathprof" style="{style}" onload="{fit}" srcdoc="{text(report)}"></iframe>'
    )


def section(*content: str) -> str:
    return page(f"<section>{''.join(content)}</section>")


def verdict(answer: Json) -> str:
    return f'<p class="verdict">{text(answer["verdict"])}</p>' if answer.get("verdict") else ""


def note(said: Json, colour: str) -> str:
    hint = f"<br><small>{text(said['hint'])}</small>" if said.get("hint") else ""
    words = f"<b>{text(said['code'])}</b> {text(said['message'])}{hint}"
    return f'<p class="note" style="border-color:{colour}">{words}</p>'


def bar_row(row: Json, share: float, value: str, colour: str = BLUE) -> list[str]:
    track = '<rect width="100%" height="10" fill="#8882"/>'
    bar = f'<rect width="{share:.1%}" height="10" fill="{colour}"/>'
    about = " · ".join(row[key] for key in ("scope", "host", "source") if row.get(key))
    label = f"{text(row['name'])} <small>{text(about)}</small>"
    return [label, f'<svg height="10" aria-hidden="true">{track}{bar}</svg>', text(value)]


def table(rows: Iterable[list[str]], head: str = "") -> str:
    lines = ("".join(f"<td>{cell}</td>" for cell in row) for row in rows)
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<table class="{"list" if head else "bars"}">{head}{body}</table>'


def heading(title: str, detail: str = "") -> str:
    return f"<h4>{title} <small>{text(detail)}</small></h4>"


def ms(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.3g} ms"


def text(value: Any) -> str:
    return html.escape(str(value))
