"""Links and citations for text that has left the book, where a relative link is dead and a citation is raw."""

import json
import os
import re
from functools import cache
from importlib import metadata
from pathlib import Path
from urllib.parse import urljoin

from perturbqa.presets import sources_folder
from perturbqa.progress import BUILDING_BOOK
from perturbqa.study.provenance import git

_REMOTE = re.compile(r"(?:^|[/@])github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$")
_LINK = re.compile(r"\[([^\[\]]*)\]\((?![a-z]+:)([^)#]+)\.(?:md|ipynb)(#[^)]*)?\)")
_CITATION = re.compile(r"\{cite(?::(\w+))?\}`([^`]+)`")


def for_reader(markdown: str) -> str:
    """Return a chapter's Markdown output as it is while a book is built, and otherwise made to stand alone."""
    return markdown if BUILDING_BOOK in os.environ else standing_alone(markdown, book_address())


def standing_alone(markdown: str, book: str) -> str:
    """Write out citations, and point links at the book at this address. With no address, links become plain text."""

    def absolute(link: re.Match[str]) -> str:
        text, page, anchor = link.groups(default="")
        return f"[{text}]({urljoin(f'{book}notebooks/', page)}.html{anchor})" if book else text

    return _CITATION.sub(_written_out, _LINK.sub(absolute, markdown))


def book_address() -> str:
    """Return where the book of this checkout, or of this install from git, is served, or "" if that is not known."""
    repository = repository_url(sources_folder()) or _installed_from()
    return pages_url(repository) if repository else ""


def repository_url(checkout: Path) -> str | None:
    """Return the project's address on GitHub, from GITHUB_REPOSITORY or the checkout's remote. It is never guessed."""
    if name := os.environ.get("GITHUB_REPOSITORY"):
        return f"https://github.com/{name}"
    if not (checkout / ".git").exists():  # an installed package may lie inside someone else's repository
        return None
    return _on_github(git(checkout, "remote", "get-url", "origin") or "")


def pages_url(repository: str) -> str:
    """Return where GitHub serves the repository's book."""
    *_, owner, name = repository.split("/")
    site = f"{owner.lower()}.github.io"
    return f"https://{site}/" if name.lower() == site else f"https://{site}/{name}/"


def _installed_from() -> str | None:
    origin = metadata.distribution("perturbqa").read_text("direct_url.json")
    return _on_github(json.loads(origin or "{}").get("url", ""))


def _on_github(remote: str) -> str | None:
    match = _REMOTE.search(remote)
    return f"https://github.com/{match[1]}" if match else None


def _written_out(citation: re.Match[str]) -> str:
    """`{cite:t}` gives "Welbl et al. (2020)", and any other "(Welbl et al., 2020)"."""
    style, listed_keys = citation.groups()
    keys = [key.strip() for key in listed_keys.split(",")]
    works = [_references().get(key, (key, "n.d.")) for key in keys]
    if style == "t":
        return ", ".join(f"{authors} ({year})" for authors, year in works)
    return f"({'; '.join(f'{authors}, {year}' for authors, year in works)})"


@cache
def _references() -> dict[str, tuple[str, str]]:
    """Return the authors and the year of each work that the book cites."""
    from pybtex.database import parse_file  # few pages need it
    from pybtex.richtext import Text

    references = {}
    for key, work in parse_file(sources_folder() / "book" / "references.bib").entries.items():
        surnames = [" ".join(person.prelast_names + person.last_names) for person in work.persons["author"]]
        authors = f"{surnames[0]} et al." if len(surnames) > 2 else " and ".join(surnames)
        references[key] = (str(Text.from_latex(authors)), work.fields["year"])
    return references
