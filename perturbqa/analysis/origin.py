from perturbqa.display.origin import data_note, describe, is_evidence, training_preset, unofficial_note, warnings

__all__ = ["data_note", "describe", "is_evidence", "training_preset", "unofficial_note", "warnings"]
