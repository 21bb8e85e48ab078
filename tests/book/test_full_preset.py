"""The preset `full` is the published study. It trains, so unlike `published` it asks the hub for its models."""

import shutil

from support import REAL_DATA, needs_real_data, records_in

from perturbqa import Study
from perturbqa.presets import published_folder


@needs_real_data
def test_with_the_real_data_and_the_published_records_the_preset_full_has_nothing_to_make(tmp_path):
    shutil.copytree(published_folder(), tmp_path / "records")
    study = Study("full", out=tmp_path, data_dir=REAL_DATA)
    study.complete_all()
    assert "worker" not in vars(study.folder) and study.store.names_read == records_in(published_folder())
