"""Self-contained HTML pages. Every value is escaped, and no script can run."""

from typing import Any

import jinja2

from keras_selcurr.report import decision, plots, text
from keras_selcurr.report.comparison import tables, verdicts
from keras_selcurr.report.views import View

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("keras_selcurr.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_HELPERS = {
    "decision": decision,
    "text": text,
    "plots": plots,
    "tables": tables,
    "verdicts": verdicts,
}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**_HELPERS, **values)


def run_page(view: View) -> str:
    return render("run.html", view=view, about=view.about, figures=view.figures)
