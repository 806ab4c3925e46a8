"""The page of a comparison."""

from trackweave.report.page import write_report

__all__ = ["write_report"]
