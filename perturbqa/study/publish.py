"""Copy a finished study's records to a folder, which is then a preset that only reads."""

import gzip
import json
from contextlib import suppress
from pathlib import Path

from perturbqa.errors import PerturbQAError
from perturbqa.files import by_its_name, remove, remove_partials, write_bytes
from perturbqa.privacy import public
from perturbqa.study.manifest import DECLARED_BY, without_folders
from perturbqa.study.records import Manifest, Record
from perturbqa.study.store import MANIFEST, Store, read_manifest, write_manifest


def publish_records(source: Path, target: Path, label: str) -> int:
    """Put the records that the manifest in `source` lists into `target`, and return their number.

    The manifest comes last, so `target` holds a whole study at every moment, or none yet.
    """
    manifest, store = read_manifest(source), Store(source)
    if target.resolve() == source.resolve():
        raise PerturbQAError(f"{target} is the study's own folder of records; publish to another")
    for name in manifest.records:
        if not store.read(name, Record):
            raise PerturbQAError(f"{source / name} is missing or damaged; run `perturbqa reproduce` again")
    before = _published_before(manifest, source, target)
    for name in manifest.records:
        remove_partials(target / name)
        write_bytes(
            target / name, _public_record((source / name).read_bytes()), by_its_name if name in before else None
        )
    write_manifest(target, without_folders(manifest).model_copy(update={"label": label}))
    for name in before - set(manifest.records):
        remove(target / name)
        with suppress(OSError):
            (target / name).parent.rmdir()
    return len(manifest.records)


def _public_record(packed: bytes) -> bytes:
    """A record of an earlier release may name the user's folders, and a written answer may quote their text."""
    record = json.loads(gzip.decompress(packed))
    shown = record | {"settings": public(record["settings"])} if "settings" in record else dict(record)
    if "data" in record:
        shown["data"] = record["data"] | {"name": public(record["data"]["name"])}
    if isinstance(rows := record.get("rows"), dict) and "answer" in rows:
        shown["rows"] = rows | {"answer": [""] * len(rows["answer"])}
    return packed if shown == record else gzip.compress(json.dumps(shown).encode(), mtime=0)


def _published_before(manifest: Manifest, source: Path, target: Path) -> set[str]:
    """The records at `target`, if this study may take their place.

    Its own folder must still have them all. And it may drop some only if the same notebook made both, with the same
    settings, since several studies can share an output folder.
    """
    if not (target / MANIFEST).exists():
        return set()
    old, new = read_manifest(target), without_folders(manifest)
    names = {name for name in old.records if (target / name).resolve().is_relative_to(target.resolve())}
    is_same_declaration = DECLARED_BY in old.identities and _declaration(old) == _declaration(new)
    may_follow = is_same_declaration or names <= set(new.records)
    if old.preset != new.preset or not may_follow or not all((source / name).is_file() for name in names):
        raise PerturbQAError(
            f"{target} holds another study ({_named(old)}), which publishing this one ({_named(new)}) would "
            "destroy; give --to a folder of its own, or delete that one first"
        )
    return names


def _declaration(manifest: Manifest) -> tuple[object, ...]:
    return manifest.identities.get(DECLARED_BY), manifest.overrides


def _named(manifest: Manifest) -> str:
    changed = f" with its own {', '.join(manifest.overrides)}" if manifest.overrides else ""
    return f"the preset {manifest.preset}{changed}, {len(manifest.records)} records"
