"""A report as HTML."""

import base64
import io
import warnings
from typing import Any

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

from pmlik.report.page import Report, cell

# The browser sets the text, so it stays sharp and has every script's letters.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "pmlik", "svg.image_inline": True, "savefig.bbox": None}


def _image(figure: Figure) -> str:
    """As an image's address, so that nothing in a figure can act on the page."""
    image = io.BytesIO()
    with mpl.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(image, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator")))
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pmlik.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"image": _image, "cell": cell, "kind": lambda block: type(block).__name__}
    return environment.get_template("report.html").render(report=report)
