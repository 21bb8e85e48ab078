"""A finished audit to look at, which needs no model and no download.

Its records are those that `perturbqa audit MODEL sample_dev --set precision=fp32` writes.
"""

import gzip
from pathlib import Path

from perturbqa.auditing.audit import Audit, from_records
from perturbqa.data.readers import read
from perturbqa.presets import load_config
from perturbqa.study.records import EvaluationRecord

MODEL = "distilbert/distilbert-base-cased-distilled-squad"
DATA = "sample_dev"


def example_audit() -> Audit:
    """DistilBERT, as trained on SQuAD, on the embedded, model-written sample."""
    files = Path(__file__).with_name("example_records").glob("*.json.gz")
    stored = (EvaluationRecord.model_validate_json(gzip.decompress(file.read_bytes())) for file in files)
    records = {record.inputs["view"][0]: record for record in stored}
    return from_records(MODEL, load_config("paper", dev_data=DATA), records, read(DATA).examples)
