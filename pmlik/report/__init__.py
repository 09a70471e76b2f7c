"""One self-contained HTML page on a model. docs/report.md describes it."""

from pmlik.report.page import Report
from pmlik.report.writing import write_report

__all__ = ["Report", "write_report"]
