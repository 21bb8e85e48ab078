import math

import numpy as np
import pandas as pd
import pytest
from support import example, qa, squad, write

from perturbqa import Study, load_config, score
from perturbqa.analysis.causal_effect import effect_table, effects_in_words, limit_table, lost_spans_table
from perturbqa.analysis.examples import show_views
from perturbqa.analysis.grid import Grid, grids
from perturbqa.analysis.origin import describe
from perturbqa.analysis.spacing import changes_from_untouched, spacing_grids
from perturbqa.analysis.tables import entropy_table, papers_tables
from perturbqa.analysis.words import doubted_in_words, signs_in_words
from perturbqa.data.sources import SOURCES
from perturbqa.display.html import listing
from perturbqa.intervals import Interval
from perturbqa.results.paper import paper_table
from perturbqa.study.jobs import adversarial_tests, dev_tests, grid_jobs, ood_tests, spacing_jobs


def grid_of(metric, values, **constants):
    """`values` gives, for each condition, a list of seeds, each a list of questions."""
    rows = [
        {"condition": condition, "test": "t", "seed": seed, "unit": unit, "counted": True, metric: value, **constants}
        for condition, seeds in values.items()
        for seed, questions in enumerate(seeds)
        for unit, value in enumerate(questions)
    ]
    return Grid("<b>model", pd.DataFrame(rows), "")


def test_means_deviations_and_differences_by_hand():
    grid = grid_of("f1", {"none": [[0, 100], [100, 100]], "all": [[10, 110], [110, 110]], "untrained": [[0, 0]]})
    markup = grid.summary("f1", "F1").markup
    assert "75.0\u00a0±\u00a035.36" in markup and "<td>0.0</td>" in markup and "&lt;b&gt;model" in markup
    assert grid.differences("f1").loc["all", "t"] == pytest.approx((10, 10, 10))
    assert grid.differences("f1").loc["untrained", "t"].value == -75


def test_d_is_averaged_over_surviving_spans_and_the_rest_is_counted():
    grid = grid_of("effect", {"none": [[0.2, np.nan, 0.6, 0.4]], "all": [[np.nan] * 4]})
    assert "0.40 [" in effect_table(grid).markup and "<td>–</td>" in effect_table(grid).markup
    assert "<td>25%</td>" in lost_spans_table(grid).markup and "<td>100%</td>" in lost_spans_table(grid).markup


def test_the_limit_of_d_is_over_the_same_predictions_as_d():
    clean = grid_of("confidence", {"none": [[0.9, 0.1, 0.7]], "all": [[0.5] * 3]}, test="clean")
    markup = limit_table(clean, grid_of("effect", {"none": [[0.8, np.nan, 0.7]], "all": [[np.nan] * 3]})).markup
    assert "<td>0.80</td>" in markup and "<td>–</td>" in markup


@pytest.mark.parametrize(
    ("effects", "words"),
    [([0.7, 0.7], "t: d rises (+0.20"), ([0.1, 0.1], "t: d falls (-0.40"), ([np.nan] * 2, "t: no span survives")],
)
def test_the_sentence_on_d_follows_the_run(effects, words):
    assert words in effects_in_words(grid_of("effect", {"none": [[0.5, 0.5]], "t": [effects]})).markup


def test_only_intervals_that_miss_zero_get_a_direction():
    up, down, unclear = Interval(2, 1, 3), Interval(-2, -3, -1), Interval(2, 0, 4)
    markup = signs_in_words(pd.DataFrame({"a": [up, unclear], "b": [down, unclear]}, ["x", "y"]), "F1").markup
    assert "<li>Under x, F1 rises on a, and falls on b.</li><li>Every other interval includes 0.</li></ul>" in markup
    assert "<ul><li>Every interval includes 0.</li></ul>" in signs_in_words(pd.DataFrame({"a": [unclear]}), "F1").markup
    assert "includes 0" not in signs_in_words(pd.DataFrame({"a": [up]}), "F1").markup


def test_a_set_is_doubted_only_past_halfway_to_the_ceiling():
    values = {"none": [[2, 2]], "over": [[7.1, 7.1]], "under": [[6.9, 6.9]], "unclear": [[4, 12]]}
    assert "<ul><li>t, under over.</li></ul>" in doubted_in_words(grid_of("entropy", values, ceiling=12)).markup
    del values["over"]
    assert "no set" in doubted_in_words(grid_of("entropy", values, ceiling=12)).markup


def test_unequal_sizes_name_their_columns():
    parts = (grid_of("f1", {"none": [[0] * n]}, test=test).rows for test, n in (("a", 3), ("b", 2), ("c", 3)))
    assert "n = 3 (a; c) and 2 (b)." in Grid("m", pd.concat(parts), "").summary("f1", "F1").markup


def test_names_are_listed_as_in_a_sentence():
    assert [listing(list(names)) for names in ("", "a", "ab", "abc")] == ["", "a", "a and b", "a, b and c"]


@pytest.mark.parametrize(("first_position", "ceiling"), [(0.0, 2 * math.log(384)), (0.6, 8.0)])
def test_entropy_says_when_it_does_not_compare_with_the_paper(first_position, ceiling):
    markup = entropy_table(grid_of("entropy", {"none": [[1.0]]}, first_position=first_position, ceiling=ceiling)).markup
    assert ("abstains" in markup, "do not compare" in markup) == (first_position > 0, ceiling == 8)


def test_the_papers_numbers_are_labelled_as_the_papers():
    assert paper_table(5, "roberta-base").loc["shuf_sent", "nq"] == 17.5
    assert list(paper_table(3, "bert-base")) == ["clean", "del_func", "del_que", "shuf_word", "shuf_sent"]
    assert "The paper&#x27;s Table 5, RoBERTa-base" in papers_tables(5).markup
    assert "17.5\u00a0±\u00a03.90" in papers_tables(5).markup


def test_a_users_passage_stays_text():
    markup = show_views(load_config(), example("<script>x</script> & <i>y</i>.", "<i>y", "<u>Who?")).markup
    assert "<mark>&lt;i&gt;y</mark>" in markup
    assert not any(tag in markup for tag in ("<script", "<i>", "<u>"))


def test_adversarial_tables_equal_the_score_command(tmp_path, tiny_settings):
    study = Study(out=tmp_path, **tiny_settings | {"conditions": "untrained", "eval_size": None})
    (test,) = adversarial_tests(study.config)
    examples, rows = study.datasets.for_test(test), study.evaluation(study.run("untrained"), test).rows
    answers = {e.id: e.context[start:end] for e, start, end in zip(examples, rows.start, rows.end, strict=True)}
    (grid,) = grids(study, [test])
    worst, plain = score(examples, answers, adversarial=True).f1, score(examples, answers).f1
    assert worst != plain
    assert grid.means("f1").iloc[0, 0] == pytest.approx(worst, abs=1e-3)
    assert grid.counting_every_variant().means("f1").iloc[0, 0] == pytest.approx(plain, abs=1e-3)


def test_a_table_on_an_unofficial_file_says_so(tmp_path, tiny_settings):
    write(tmp_path / SOURCES["nq"].file_name, squad(qa()))
    study = Study(out=tmp_path / "out", data_dir=tmp_path, **tiny_settings, conditions="none", ood_data="nq")
    tables = [grids(study, tests(study.config))[0].summary("f1", "F1").markup for tests in (ood_tests, dev_tests)]
    assert ["Not the official file, by checksum: NQ" in markup for markup in tables] == [True, False]
    box = describe(study, grid_jobs(study.config, ood_tests(study.config))).markup
    assert all(fact in box for fact in ("demo", "tiny-roberta", "2 steps of 4", "1 of 1 from NQ", "not evidence"))


def test_wordpiece_cannot_react_to_spaces_and_so_trains_alike_under_both(tmp_path, tiny_settings, tiny_model):
    data = write(tmp_path / "d.json", squad(qa("a"), qa("b"), context="The cat, a pet, sat. It (briefly) slept."))
    own = {"models": tiny_model("bert"), "train_data": data, "dev_data": data, "search": []}
    study = Study(out=tmp_path, **tiny_settings | own)
    (grid,) = spacing_grids(study)
    assert grid.conditions == ["none", "natural", "tokenized"]
    assert len({study.key(job.run).name for job in spacing_jobs(study.config)}) == 3
    assert list(grid.means("entropy").loc["natural"]) == list(grid.means("entropy").loc["tokenized"])
    changes = changes_from_untouched(grid, "entropy").loc["tokenized"]
    assert changes["respace"] == (0, 0, 0) != changes["shuf_sent"]
