import numpy as np
import pandas as pd
import pytest
from support import qa, squad, write

from perturbqa import Study, score
from perturbqa.analysis.causal_effect import effect_table, limit_table, lost_spans_table
from perturbqa.analysis.claims import CLAIMS
from perturbqa.analysis.evidence import NotTested, PaperEvidence, evidence_of
from perturbqa.analysis.grid import Grid, grids, headline_grids
from perturbqa.analysis.html import with_interval
from perturbqa.analysis.paper import paper_table
from perturbqa.analysis.selective import show_detection
from perturbqa.analysis.spacing import changes_from_untouched, spacing_grids
from perturbqa.analysis.tables import entropy_table, papers_tables
from perturbqa.data.sources import SOURCES
from perturbqa.intervals import interval_of
from perturbqa.study.jobs import adversarial_tests, dev_tests, ood_tests, spacing_jobs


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


def test_a_table_gives_its_sizes_and_its_ceiling():
    parts = (grid_of("f1", {"none": [[0] * n]}, test=test).rows for test, n in (("a", 3), ("b", 2), ("c", 3)))
    assert "n = 3, 2, 3." in Grid("m", pd.concat(parts), "").summary("f1", "F1").markup
    assert "Ceiling: 8.00." in entropy_table(grid_of("entropy", {"none": [[1.0]]}, ceiling=8.0)).markup


def test_comparisons_use_only_the_questions_and_seeds_of_both_sides():
    grid = grid_of("f1", {"none": [[10, 20, 90], [70, 70, 70]], "one": [[11, 21]]}).only("none", "one")
    assert grid.differences("f1").loc["one", "t"] == (1, 1, 1)
    assert "n = 2. Only the first seed for one." in grid.summary("f1", "F1").markup


def test_grids_and_claims_give_the_numbers_of_the_release():
    study = Study("published")
    (small,), (large,) = (function(study, ood_tests(study.config)) for function in (grids, headline_grids))
    changes = [grid.differences("f1").loc["all", "SearchQA"].value for grid in (small, large)]
    assert changes == pytest.approx([-6.7, -10.5], abs=0.05)
    evidence = evidence_of(study, study.config.models[0])
    assert interval_of(evidence.gain("all", "ood", "SearchQA")).value == pytest.approx(changes[1])
    assert evidence.mean("f1", "none", "clean", ["all"])[0] == pytest.approx(89.7, abs=0.05)
    (finding,) = CLAIMS["ood"].findings(evidence)
    assert with_interval(finding.interval, "+.1f").startswith("-2.4 [") and finding.verdict == "holds"
    seen = {finding.label: finding.verdict for finding in CLAIMS["seen"].findings(PaperEvidence("bert-base"))}
    assert (seen["del_func"], seen["shuf_sent"]) == ("holds", "does not hold")
    with pytest.raises(NotTested):
        CLAIMS["ood"].findings(evidence_of(Study("published", conditions="none"), study.config.models[0]))


def test_detection_pairs_a_condition_of_one_seed_with_that_seed_of_none(monkeypatch):
    study, shown = Study("published", conditions="none,all"), []
    monkeypatch.setattr("perturbqa.analysis.selective.display", shown.append)
    (grid,) = grids(study, dev_tests(study.config)[:2])
    show_detection(Grid("m", grid.rows.query("condition == 'none' or seed == 0")))
    show_detection(Grid("m", grid.rows.query("seed == 0")))
    assert shown[0] != shown[2] and shown[1] == shown[3]


def test_the_papers_numbers_are_labelled_as_the_papers():
    assert paper_table(5, "roberta-base").loc["shuf_sent", "nq"] == 17.5
    assert list(paper_table(3, "bert-base")) == ["clean", "del_func", "del_que", "shuf_word", "shuf_sent"]
    assert "The paper&#x27;s Table 5, RoBERTa-base" in papers_tables(5).markup
    assert "17.5\u00a0±\u00a03.90" in papers_tables(5).markup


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
    assert ["Not the official file" in markup for markup in tables] == [True, False]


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
