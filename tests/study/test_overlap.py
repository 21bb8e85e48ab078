import pytest

from perturbqa.study.overlap import Overlap


@pytest.mark.parametrize(("shared", "asked", "is_alarming"), [(2, 10_570, False), (1, 101, False), (1, 100, True)])
def test_the_count_is_always_given_and_the_alarm_from_one_percent(shared, asked, is_alarming):
    note = Overlap("SQuAD dev", shared, asked).note
    assert note.startswith(f"The training data holds {shared} of the questions asked of SQuAD dev, out of {asked:,}")
    assert ("too high" in note) == is_alarming
