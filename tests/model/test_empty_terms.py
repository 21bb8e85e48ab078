"""An entropy term leaves out the examples that its perturbation does not change."""

import pytest
from support import example, records_in, sample
from tiny_models import same_weights

from perturbqa import PerturbQAError, Study, Test, register, train

SINGLE_SENTENCES = [example("The ferry leaves at noon.", "noon", id=str(number)) for number in range(3)]


def test_a_term_with_no_example_is_refused_before_the_first_step(load_reader):
    reader = load_reader()
    with pytest.raises(PerturbQAError, match="'shuf_sent' changes none of the 3 training examples"):
        train(reader, SINGLE_SENTENCES, {"del_que": 1.0, "shuf_sent": 1.0})
    assert same_weights(reader, load_reader())


def test_a_study_refuses_it_before_it_trains_any_run(tmp_path, tiny_settings):
    @register
    def unchanged(example, rng):
        return example.context

    study, tests = Study(out=tmp_path, **tiny_settings), [Test("sample_dev")]
    with pytest.raises(PerturbQAError, match="'unchanged' changes none of the 8 training examples"):
        study.rows([study.job("none", 0, tests), study.job("unchanged", 0, tests, lambdas=5)])
    assert not records_in(tmp_path)


def test_a_run_says_what_share_each_term_left_out(load_reader, capsys):
    train(load_reader(epochs=2), [*SINGLE_SENTENCES, sample("train")[0]], {"del_que": 1.0, "shuf_sent": 1.0})
    assert "being unchanged: del_que 0.0% (0 of 8), shuf_sent 75.0% (6 of 8)\n" in capsys.readouterr().err
