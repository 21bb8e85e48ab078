"""From whatever names a data set to a file: found in the data folder, downloaded once, or saved from a frame."""

import csv
import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from perturbqa.data.content import blocks
from perturbqa.data.frames import Frame, frame_kind, frame_rows
from perturbqa.errors import PerturbQAError, first_line, refusing, suggestion
from perturbqa.files import by_its_name, file_sha256, replacing, write_bytes
from perturbqa.progress import say

Data = str | Path | Frame
"""Whatever names a data set, or is one."""


class Unavailable(PerturbQAError):
    """A data set cannot be downloaded now. Work that does not need it can go on."""


@dataclass(frozen=True)
class Source:
    """A data set that is known by name, and can be downloaded."""

    title: str
    file_name: str
    url: str
    sha256: str  # of the file as served


_HERE = Path(__file__).parent
SOURCES = {row.pop("name"): Source(**row) for row in csv.DictReader((_HERE / "sources.csv").read_text().splitlines())}
_SAMPLE_PARTS = ("train", "dev", "ood", "tokenized", "adversarial")
SAMPLES = {f"sample_{part}": _HERE / "sample" / f"{part}.json" for part in _SAMPLE_PARTS}
_RETRIES = 3  # pooch waits 1, 2 and 3 seconds before them
_SPLIT = r":(?P<split>\w[\w.]*(?:\[[^\]]*\])?)"  # as in ":train" or ":train[:100]"
_ON_HUB = re.compile(rf"(?P<repository>\w[\w.-]+(?:/[\w.-]+)?)(?::(?P<subset>[\w.-]+))?{_SPLIT}")
_FOLDER_WITH_SPLIT = re.compile(rf"(?P<folder>.+?)(?::default)?{_SPLIT}")


def title_of(name: str) -> str:
    """Return what tables and figures call a data set."""
    return SOURCES[name].title if name in SOURCES else Path(name).name


def locate(name: Data, data_dir: str | Path | None = None) -> Path:
    """Return the file of a named source, an embedded sample, a path, a hub's `name[:subset]:split`, or a frame."""
    if kind := frame_kind(name):
        return _save(name, kind)
    if not isinstance(name, str | os.PathLike):
        raise PerturbQAError(
            f"Expected a name, a path, a Dataset, a DataFrame or a list of rows, not a {type(name).__name__}"
        )
    name = str(name)
    if name in SAMPLES:
        return SAMPLES[name]
    if name in SOURCES:
        folder = data_folder(data_dir)
        if folder and (found := _search(SOURCES[name], folder)):
            return found
        return _download(SOURCES[name], folder)
    path = Path(name).expanduser()
    is_bare_file_name = path.name == name and ":" not in name
    if is_bare_file_name and not path.exists() and (folder := data_folder(data_dir)):
        path = folder / name
    if path.is_file():
        return path
    if _is_saved_dataset(path):
        return _from_disk(path)
    if path.exists():
        raise PerturbQAError(f"{name} is a pipe, or a folder that `save_to_disk` did not write; name a file")
    with_split = _FOLDER_WITH_SPLIT.fullmatch(name)
    if with_split and _is_saved_dataset(saved := Path(with_split["folder"]).expanduser()):
        return _from_disk(saved, with_split["split"])  # `load_dataset` would take its cache files for more rows
    if on_hub := _ON_HUB.fullmatch(name):
        return _from_hub(name, on_hub["repository"], on_hub["subset"], on_hub["split"])
    looks_like_hub_name = re.fullmatch(r"[\w.-]+/[\w-]+", name)
    if looks_like_hub_name:
        advice = f"for the hub's, add a split: {name}:validation"
    else:
        advice = suggestion(name, [*SOURCES, *SAMPLES])
    raise PerturbQAError(f"{name}: no such file or named data set; {advice}")


def data_folder(data_dir: str | Path | None) -> Path | None:
    """Return the folder to search for data sets: the one given, or else that of PERTURBQA_DATA_DIR, if any."""
    chosen = data_dir or os.environ.get("PERTURBQA_DATA_DIR")
    if not chosen:
        return None
    folder = Path(chosen).expanduser()
    if not folder.is_dir():
        raise PerturbQAError(f"{folder}: the data folder does not exist")
    return folder


def content_sha256(path: Path) -> str:
    """Return the checksum of the unpacked content, which is the same for a file and its gzipped copy."""
    checksum = hashlib.sha256()
    for block in blocks(path):
        checksum.update(block)
    return checksum.hexdigest()


def is_official(source: Source, path: Path) -> bool:
    """Say whether the file, as it is or unpacked, has the checksum of the source."""
    return file_sha256(path) == source.sha256 or content_sha256(path) == source.sha256


def _search(source: Source, folder: Path) -> Path | None:
    """The source's file, gzipped or not, anywhere under the folder."""
    unpacked_name = source.file_name.removesuffix(".gz").lower()
    # os.walk, because rglob does not follow the links by which clusters share data sets.
    paths = (Path(root, name) for root, _, names in os.walk(folder, followlinks=True) for name in names)
    found = sorted(path for path in paths if path.name.lower() in (unpacked_name, f"{unpacked_name}.gz"))
    if len(found) > 1:  # MRQA's train and dev files have the same names
        found = [path for path in found if is_official(source, path)] or found
        if len({content_sha256(path) for path in found}) > 1:
            raise PerturbQAError(f"{found[0]} and {found[1]} differ, and both could be {source.title}; keep one")
    return found[0] if found else None


def cache_folder() -> Path:
    """Return the folder for downloads and saved frames."""
    import pooch  # slow to import

    return Path(os.environ.get("PERTURBQA_CACHE_DIR") or pooch.os_cache("perturbqa"))


def _from_hub(name: str, repository: str, subset: str | None, split: str) -> Path:
    import datasets  # slow to import

    try:
        dataset = datasets.load_dataset(repository, subset, split=split)
    except Exception as error:  # the hub client, its HTTP library and each file format raise their own kinds
        error_class = Unavailable if isinstance(error, ConnectionError) else PerturbQAError
        raise error_class(f"Cannot load {name}: it is not a file, and the hub says: {first_line(error)}") from error
    return _save(dataset, name)


def _is_saved_dataset(folder: Path) -> bool:
    return (folder / "state.json").is_file() or (folder / "dataset_dict.json").is_file()


def _from_disk(folder: Path, split: str = "") -> Path:
    import datasets  # slow to import

    with refusing(f"Cannot load {folder}", Exception):  # Arrow, fsspec and `datasets` each raise their own kinds
        saved = datasets.load_from_disk(str(folder))
        if isinstance(saved, datasets.DatasetDict):
            splits = saved
            if len(splits) > 1 and not split:
                raise ValueError(f"it has the splits {list(splits)}; name one, as in {folder / next(iter(splits))}")
        else:  # a single split answers to "train" as well as to its name
            splits = {"train": saved, str(saved.split or "train"): saved}
        asked = datasets.ReadInstruction.from_spec(split or next(iter(splits)))
        (part,) = asked.to_absolute({name: len(rows) for name, rows in splits.items()})
        dataset = splits[part.splitname].select(range(part.from_, part.to))
    return _save(dataset, folder.resolve().name)


def _save(frame: Frame, title: str) -> Path:
    """Save a frame as JSON Lines. The file is named by its content, so that the same rows find the same records."""
    content = "".join(json.dumps(row) + "\n" for row in frame_rows(frame, title)).encode()
    stem = re.sub(r"[^\w.-]+", "_", title)
    path = cache_folder() / "frames" / f"{stem}-{hashlib.sha256(content).hexdigest()[:12]}.jsonl"
    if not path.is_file():
        write_bytes(path, content, by_its_name)
    return path


def _download(source: Source, folder: Path | None) -> Path:
    import pooch  # slow to import, and most runs never download

    cache = cache_folder()
    if found := _search(source, cache):  # it may be the user's own copy, which pooch would download over
        return found
    say(f"Downloading {source.title} to {cache}")
    pooch.get_logger().setLevel("WARNING")
    with replacing(cache / source.file_name) as temporary:
        checksums = {temporary.name: source.sha256}
        urls = {temporary.name: source.url}
        fetcher = pooch.create(temporary.parent, "", registry=checksums, urls=urls, retry_if_failed=_RETRIES)
        try:
            fetcher.fetch(temporary.name, progressbar=True)
        except (OSError, ValueError) as error:
            cause = "its checksum is not the official one" if isinstance(error, ValueError) else first_line(error)[:200]
            raise Unavailable(
                f"Cannot download {source.title}: {cause}. Get {source.url} another way, "
                f"and save it as {(folder or cache) / source.file_name}"
            ) from error
    return cache / source.file_name
