"""A report as HTML."""

import base64
import io
import math
import warnings
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

from pmlik.inference.summary import format_number
from pmlik.report.page import Report

# The browser sets the text, so it stays sharp and has every script's letters.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "pmlik", "svg.image_inline": True, "savefig.bbox": None}


def _image(figure: Figure) -> str:
    """As an image's address, so that nothing in a figure can act on the page."""
    image = io.BytesIO()
    with mpl.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(image, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator")))
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if math.isnan(value):
        return "–"
    value += 0.0  # a rounded -0 would print with its sign
    text = f"{value:,.0f}" if 1e3 <= abs(value) < 1e4 else format_number(value)
    return text.replace("inf", "∞").replace("-", "−")


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pmlik.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"image": _image, "cell": _cell, "kind": lambda block: type(block).__name__}
    return environment.get_template("report.html").render(report=report)
