"""Copy a finished study's records to where the `published` preset reads them."""

from pathlib import Path

from perturbqa.errors import PerturbQAError
from perturbqa.files import replacing
from perturbqa.study.records import Record
from perturbqa.study.store import MANIFEST, Store, read_manifest, write_manifest


def publish_records(source: Path, target: Path, label: str) -> int:
    """Replace `target` with the records that the manifest in `source` lists, and return their number."""
    manifest, store = read_manifest(source), Store(source)
    if target.resolve() == source.resolve():
        raise PerturbQAError(f"{target} is the study's own folder of records; publish to another")
    published_before = {MANIFEST, *read_manifest(target).records} if (target / MANIFEST).exists() else set()
    for path in (target, *target.rglob("*")):
        if path.is_file() and path.relative_to(target).as_posix() not in published_before:
            raise PerturbQAError(f"{path} is not a published record, and publishing to {target} would delete it")
    with replacing(target) as temporary:
        for name in manifest.records:
            if not store.read(name, Record):
                raise PerturbQAError(f"{source / name} is missing or damaged; run `perturbqa reproduce` again")
            (temporary / name).parent.mkdir(parents=True, exist_ok=True)
            (temporary / name).write_bytes((source / name).read_bytes())
        write_manifest(temporary, manifest.model_copy(update={"label": label}))
    return len(manifest.records)
