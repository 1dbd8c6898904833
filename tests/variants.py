"""One table, as different people and spreadsheets would save it."""

import csv
import io

import pytest


def variants(rows):
    def text(rows=rows, cell=lambda value: value, **dialect):
        out = io.StringIO()
        writer = csv.writer(out, **{"lineterminator": "\n"} | dialect)
        writer.writerows([cell(value) for value in row] for row in rows)
        return out.getvalue()

    def comma(value):
        return str(value).replace(".", ",") if isinstance(value, float) else value

    header, body, empty = rows[0], rows[1:], [""] * len(rows[0])
    forms = {
        "clean": text(),
        "semicolons and decimal commas": text(cell=comma, delimiter=";"),
        "quoted decimal commas": text(cell=comma),
        "tabs": text(delimiter="\t"),
        "bars": text(delimiter="|"),
        "mark and CRLF": "\ufeff" + text(lineterminator="\r\n"),
        "CR": text(lineterminator="\r"),
        "all quoted": text(quoting=csv.QUOTE_ALL),
        "header case and spaces": text([[f" {name.upper()} " for name in header], *body]),
        "header in words": text([[name.replace("_", " ").title() for name in header], *body]),
        "empty rows": text([header, [], body[0], empty, *body[1:], empty, [" "]]),
        "title": text([["Export of 3 May; draft, " + header[0]], [], *rows]),
        "sep line": "sep=;\n" + text(delimiter=";"),
        "index and empty columns": text(
            [["", *header, ""], *([i, *r, ""] for i, r in enumerate(body))]
        ),
        "backslashes": text(cell=lambda v: v.replace("/", "\\") if isinstance(v, str) else v),
    }
    return [pytest.param(form, id=name) for name, form in forms.items()]
