"""Parses an HTML report, so that tests can inspect its tags, links and tables."""

from html.parser import HTMLParser
from pathlib import Path


class ParsedReport(HTMLParser):
    """The tag names, link targets, text and table rows of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.class_names = []
        self.links = []
        self.text = ""
        self.rows = []
        self._is_in_cell = False
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.class_names += [value for name, value in attributes if name == "class"]
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self._is_in_cell = True

    def handle_endtag(self, tag):
        self._is_in_cell = False

    def handle_data(self, data):
        self.text += data
        if self._is_in_cell:
            self.rows[-1][-1] += data

    def get_row(self, heading):
        """Return the other cells of the first row that starts with `heading`."""
        return next(row[1:] for row in self.rows if row[0] == heading)
