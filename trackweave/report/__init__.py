"""Showing what trackers did: the page of a comparison, and the reasons behind one decision."""

from trackweave.report.page import write_report

__all__ = ["write_report"]
