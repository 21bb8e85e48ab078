"""Copy a finished study's records to a folder, which is then a preset that only reads."""

import gzip
import json
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

from perturbqa.errors import PerturbQAError
from perturbqa.files import by_its_name, remove, remove_partials, write_bytes
from perturbqa.presets import MANIFEST
from perturbqa.privacy import public
from perturbqa.study.manifest import DECLARED_BY, without_folders
from perturbqa.study.records import Manifest, Record
from perturbqa.study.store import Store, read_manifest, write_manifest


def publish_records(source: Path, target: Path, label: str) -> int:
    """Put the records that the manifest in `source` lists into `target`, and return their number.

    The manifest comes last, so `target` holds a whole study at every moment, or none yet.
    """
    manifest = without_folders(read_manifest(source))
    if target.resolve() == source.resolve():
        raise PerturbQAError(f"{target} is the study's own folder of records; publish to another")
    store = Store(source)
    for name in manifest.records:
        if not store.read(name, Record):
            raise PerturbQAError(f"{source / name} is missing or damaged; run `perturbqa reproduce` again")
    replaceable = _replaceable_records(manifest, source, target)

    for name in manifest.records:
        remove_partials(target / name)
        content = _without_private((source / name).read_bytes())
        write_bytes(target / name, content, is_ours=by_its_name if name in replaceable else None)
    write_manifest(target, manifest.model_copy(update={"label": label}))
    for name in replaceable - set(manifest.records):
        remove(target / name)
        with suppress(OSError):  # it still holds other files
            (target / name).parent.rmdir()
    return len(manifest.records)


def _without_private(packed: bytes) -> bytes:
    """A record of an earlier release may name the user's folders, and a written answer may quote their text."""
    original = json.loads(gzip.decompress(packed))
    record = deepcopy(original)
    if "settings" in record:
        record["settings"] = public(record["settings"])
    if "data" in record:
        record["data"]["name"] = public(record["data"]["name"])
    rows = record.get("rows")
    if isinstance(rows, dict) and "answer" in rows:
        rows["answer"] = [""] * len(rows["answer"])
    return packed if record == original else gzip.compress(json.dumps(record).encode(), mtime=0)


def _replaceable_records(new: Manifest, source: Path, target: Path) -> set[str]:
    """Return the records that are published at `target`, or raise if the new study may not take their place.

    It may if `source` still has them all, so that none is lost. Several studies can share an output folder, so it
    may leave some out only if the same notebook made both, with the same settings.
    """
    if not (target / MANIFEST).exists():
        return set()
    old = read_manifest(target)
    names = {name for name in old.records if (target / name).resolve().is_relative_to(target.resolve())}
    source_has_all = all((source / name).is_file() for name in names)
    keeps_all = names <= set(new.records)
    if old.preset != new.preset or not source_has_all or not (keeps_all or _are_declared_alike(old, new)):
        raise PerturbQAError(
            f"{target} holds another study ({_describe(old)}), which publishing this one ({_describe(new)}) would "
            "destroy; give --to a folder of its own, or delete that one first"
        )
    return names


def _are_declared_alike(old: Manifest, new: Manifest) -> bool:
    if DECLARED_BY not in old.identities:  # an early manifest does not say
        return False
    return old.identities[DECLARED_BY] == new.identities.get(DECLARED_BY) and old.overrides == new.overrides


def _describe(manifest: Manifest) -> str:
    changed = f" with its own {', '.join(manifest.overrides)}" if manifest.overrides else ""
    return f"the preset {manifest.preset}{changed}, {len(manifest.records)} records"
