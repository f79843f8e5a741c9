"""A study's verdicts, figures and page."""
