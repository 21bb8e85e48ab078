"""From whatever names a data set to a file: found in the data folder, downloaded once, or saved from a frame."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perturbqa.data.content import blocks
from perturbqa.data.frames import frame_kind, frame_rows
from perturbqa.errors import PerturbQAError, first_line, suggestion
from perturbqa.files import file_sha256, write_bytes
from perturbqa.progress import say


@dataclass(frozen=True)
class Source:
    title: str
    file_name: str
    url: str
    sha256: str  # of the file as served


def _squad(title: str, file_name: str, sha256: str) -> Source:
    return Source(title, file_name, f"https://rajpurkar.github.io/SQuAD-explorer/dataset/{file_name}", sha256)


def _codalab(title: str, file_name: str, bundle: str, sha256: str) -> Source:
    return Source(title, file_name, f"https://worksheets.codalab.org/rest/bundles/{bundle}/contents/blob/", sha256)


def _mrqa(title: str, stem: str, sha256: str) -> Source:
    file_name = f"{stem}.jsonl.gz"
    return Source(title, file_name, f"https://s3.us-east-2.amazonaws.com/mrqa/release/v2/dev/{file_name}", sha256)


SOURCES = {
    "squad_train": _squad(
        "SQuAD train", "train-v1.1.json", "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955"
    ),
    "squad_dev": _squad(
        "SQuAD dev", "dev-v1.1.json", "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9"
    ),
    "searchqa": _mrqa("SearchQA", "SearchQA", "c84d2cc02cac5aa9d576ce1cd22900e9d75fe8a37bc795901c36cae6ef9e5ff0"),
    "hotpotqa": _mrqa("HotpotQA", "HotpotQA", "43bb9291525d8b59229ba327b67cca42f0a9c23798c455f6fbe813e9979cca84"),
    "nq": _mrqa("NQ", "NaturalQuestionsShort", "2ba8b2181b520f81b49d62c0e4a23819f33d5dec0e8cf4a623edcda0feb73530"),
    "newsqa": _mrqa("NewsQA", "NewsQA", "66bfb10cab2029bbc7d1afaece20c35fac341b1c179d15b70fde22a207f096ae"),
    "triviaqa": _mrqa("TriviaQA", "TriviaQA-web", "faf8add436de5a5fa81071a4e7190850d7e9a20acc811439e8a127ba8ec25640"),
    "addsent": _codalab(
        "AddSent",
        "sample1k-HCVerifyAll.json",
        "0xb765680b60c64d088f5daccac08b3905",
        "40e3602aa5195cdacd03904a9c301ceb17ccf730cc32bd3ab998b66b4401e660",
    ),
    "addonesent": _codalab(
        "AddOneSent",
        "sample1k-HCVerifySample.json",
        "0x3ac9349d16ba4e7bb9b5920e3b1af393",
        "50420ac8d8b7547cd3715347c9a276802bc9466328ba0814adce4c20495e2889",
    ),
}

SAMPLES = {
    f"sample_{part}": Path(__file__).parent / "sample" / f"{part}.json"
    for part in ("train", "dev", "ood", "tokenized", "adversarial")
}


_ON_HUB = re.compile(r"(\w[\w.-]+(?:/[\w.-]+)?)(?::([\w.-]+))?:(\w[\w.]*(?:\[[^\]]*\])?)")


def title_of(name: str) -> str:
    return SOURCES[name].title if name in SOURCES else Path(name).name


def locate(name: Any, data_dir: str | Path | None = None) -> Path:
    """The file for a named source, an embedded sample, a path, a hub's `name[:subset]:split`, or a frame."""
    if kind := frame_kind(name):
        return _save(name, kind)
    if not isinstance(name, str | os.PathLike):
        raise PerturbQAError(f"Expected a name, a path, a Dataset or a DataFrame, not a {type(name).__name__}")
    name = str(name)
    if name in SAMPLES:
        return SAMPLES[name]
    if name in SOURCES:
        folder = data_folder(data_dir)
        return (_search(SOURCES[name], folder) if folder else None) or _download(SOURCES[name], folder)
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.exists():
        raise PerturbQAError(f"{name} is a folder or a pipe; name a file")
    if on_hub := _ON_HUB.fullmatch(name):
        return _from_hub(name, *on_hub.groups())
    hint = f"for the hub's, add a split: {name}:validation" if re.fullmatch(r"[\w.-]+/[\w-]+", name) else ""
    raise PerturbQAError(f"{name}: no such file or named data set; {hint or suggestion(name, [*SOURCES, *SAMPLES])}")


def data_folder(data_dir: str | Path | None) -> Path | None:
    chosen = data_dir or os.environ.get("PERTURBQA_DATA_DIR")
    if not chosen:
        return None
    folder = Path(chosen).expanduser()
    if not folder.is_dir():
        raise PerturbQAError(f"{folder}: the data folder does not exist")
    return folder


def content_sha256(path: Path) -> str:
    """The same for a file and its gzipped copy."""
    checksum = hashlib.sha256()
    for block in blocks(path):
        checksum.update(block)
    return checksum.hexdigest()


def is_official(source: Source, path: Path) -> bool:
    return file_sha256(path) == source.sha256 or content_sha256(path) == source.sha256


def _search(source: Source, folder: Path) -> Path | None:
    plain = source.file_name.removesuffix(".gz").lower()
    # os.walk, because rglob does not follow the links by which clusters share data sets.
    paths = (Path(root, name) for root, _, names in os.walk(folder, followlinks=True) for name in names)
    found = sorted(path for path in paths if path.name.lower() in (plain, plain + ".gz"))
    if len(found) > 1:  # MRQA's train and dev files have the same names
        found = [path for path in found if is_official(source, path)] or found
        if len({content_sha256(path) for path in found}) > 1:
            raise PerturbQAError(f"{found[0]} and {found[1]} differ, and both could be {source.title}; keep one")
    return found[0] if found else None


def _cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("PERTURBQA_CACHE_DIR") or pooch.os_cache("perturbqa"))


def _from_hub(name: str, repository: str, subset: str | None, split: str) -> Path:
    import datasets  # slow to import

    try:
        dataset = datasets.load_dataset(repository, subset, split=split)
    except Exception as error:  # the hub client, its HTTP library and each file format raise their own kinds
        raise PerturbQAError(f"Cannot load {name}: it is not a file, and the hub says: {first_line(error)}") from error
    return _save(dataset, name)


def _save(frame: Any, title: str) -> Path:
    """Named by its content, so that the same rows find the same records. Line N holds row N."""
    content = "".join(json.dumps(row) + "\n" for row in frame_rows(frame, title)).encode()
    stem = re.sub(r"[^\w.-]+", "_", title)
    path = _cache_folder() / "frames" / f"{stem}-{hashlib.sha256(content).hexdigest()[:12]}.jsonl"
    if not path.is_file():
        write_bytes(path, content)
    return path


def _download(source: Source, folder: Path | None) -> Path:
    import pooch  # slow to import, and most runs never download

    cache = _cache_folder()
    if found := _search(source, cache):  # it may be the user's own copy, which pooch would download over
        return found
    say(f"Downloading {source.title} to {cache}")
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(source.url, source.sha256, source.file_name, cache, progressbar=True))
    except (OSError, ValueError) as error:
        cause = "its checksum is not the official one" if isinstance(error, ValueError) else first_line(error)[:200]
        raise PerturbQAError(
            f"Cannot download {source.title}: {cause}. Fetch {source.url} yourself and "
            f"save it as {(folder or cache) / source.file_name}"
        ) from error
