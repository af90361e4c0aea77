"""MkDocs hook that puts a table in the place of each `<!-- built: NAME -->`, from the files that hold its facts."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mil.api.configs import Settings
from mil.report.sections.references import load_bibliography
from mil.utils.files import get_resource_path

_MARK = re.compile(r"^<!-- built: (\w+) -->$", re.MULTILINE)
_OPTION = re.compile(r"^ *(\w+): (\S+)(?: # (.*))?$", re.MULTILINE)
_ACCENTS = {"'": "\u0301", "`": "\u0300", '"': "\u0308", "v": "\u030c"}


def on_page_markdown(markdown: str, **_: Any) -> str:
    tables = {"grids": format_grids, "options": format_options, "references": format_references}
    return _MARK.sub(lambda mark: tables[mark[1]](), markdown)


def format_grids() -> str:
    """What each method searches on Musk1, with its config's comments."""
    rows = []
    for path in _list_configs("method"):
        [(_, method)] = Settings({}).build_jobs("musk1", path.stem)
        searched = [f"`{name}` {', '.join(map(str, values))}" for name, values in method.grid().items()]
        comments = re.findall(r"^# (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)[1:]  # after its title
        if searched:
            cell = "; ".join(searched).replace("*", r"\*")
            rows.append([f"`{path.stem}`", cell, str(len(method.points())), " ".join(comments)])
    return _format_table(["`method=`", "searched", "points", "source"], rows)


def format_options() -> str:
    """Each benchmark's settings, with their defaults and comments."""
    rows = []
    for path in _list_configs("dataset"):
        text = path.read_text(encoding="utf-8").partition("\ncv:")[0]
        for name, default, comment in _OPTION.findall(text):
            if path.stem != "file" and name not in ("name", "scaling", "seed"):
                rows.append([f"`{path.stem}`", f"`{name}`", f"`{default}`", comment])
    return _format_table(["`dataset=`", "option", "default", "meaning"], rows)


def format_references() -> str:
    rows = []
    for key, entry in load_bibliography().items():
        fields = {
            name: _strip_latex(value) for name, value in re.findall(r"^  (\w+) = \{(.*)\},$", entry, re.MULTILINE)
        }
        people = [" ".join(reversed(name.split(", "))) for name in fields.pop("author").split(" and ")]
        authors = ", ".join(people).replace(", others", " et al.")
        title = fields.pop("title")
        year = fields.pop("year")
        rows.append([f"`{key}`", f"{authors}: *{title}*. {', '.join([*fields.values(), year])}."])
    return _format_table(["key", "paper"], rows)


def _list_configs(group: str) -> list[Path]:
    return sorted((get_resource_path("conf") / group).glob("*.yaml"))


def _format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _strip_latex(value: str) -> str:
    accented = re.sub(r"\\(.)\{?(\w)", lambda match: match[2] + _ACCENTS[match[1]], value)
    return unicodedata.normalize("NFC", re.sub("[{}]", "", accented).replace("--", "-"))
