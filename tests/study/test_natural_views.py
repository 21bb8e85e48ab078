"""The natural perturbations in a study, an audit and a kit, with a tiny masked language model."""

import json
import shutil

import pytest
import torch
import transformers
from support import cli, sample
from tiny_models import save_tiny_model

import perturbqa
from perturbqa import MaskedModel, PerturbQAError, Study, load_config, masked_model
from perturbqa.perturbations.registry import NATURAL, PAPER

pytestmark = pytest.mark.usefixtures("cache_folder")
BLANKS = [("Who built the ", " in town?"), ("", " is where?"), ("When did the ferry to the island ", "?")]


@pytest.fixture(scope="module")
def mlms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlm")
    return {k: str(save_tiny_model(k, folder / k, transformers.AutoModelForMaskedLM)) for k in ("bert", "roberta")}


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_a_batch_gives_the_whole_words_of_transformers_own_pipeline(mlms, kind):
    fill = transformers.pipeline("fill-mask", mlms[kind], device="cpu")
    tokenizer = fill.tokenizer
    for (before, after), ours in zip(BLANKS, MaskedModel(mlms[kind]).guesses(BLANKS), strict=True):
        ranked = fill(before.rstrip() + tokenizer.mask_token + after, top_k=len(tokenizer))
        tokens = tokenizer.convert_ids_to_tokens([guess["token"] for guess in ranked])
        words = tokens if kind == "bert" else [token[1:] for token in tokens if token.startswith("Ġ")]
        assert ours[:10] == [word for word in words if word.isalpha() and word.isascii() and len(word) > 1][:10]


def test_guesses_are_made_in_batches_and_only_once(mlms, monkeypatch):
    batches, guesses = [], masked_model._LoadedModel.guesses
    monkeypatch.setattr(
        masked_model._LoadedModel, "guesses", lambda *given: batches.append(len(given[1])) or guesses(*given)
    )
    examples = sample("dev")

    def questions():
        view = load_config(mlm_model=mlms["bert"]).view("mlm_question")
        view.prepare(examples)
        return [view(example).question for example in examples]

    first = questions()
    assert len(batches) == 2 and batches[0] == 32
    assert questions() == first != [example.question for example in examples] and len(batches) == 2


def test_a_model_that_cannot_guess_words_and_a_damaged_cache_are_named(mlms, tiny_model, cache_folder):
    with pytest.raises(PerturbQAError, match="tiny-bert cannot be the mlm_model"):
        MaskedModel(str(tiny_model("bert"))).guesses(BLANKS)
    (cache_folder / "guesses.sqlite").write_text("not a database" * 100)
    with pytest.raises(PerturbQAError, match=r"guesses\.sqlite: .*; delete this cache"):
        MaskedModel(mlms["bert"]).guesses(BLANKS)


def test_they_are_in_no_default_and_stay_out_of_all(reopen, mlms, trained):
    assert load_config("paper").perturbations == tuple(PAPER)
    assert load_config(perturbations="near_miss").conditions == ("none", "near_miss")
    sizes = {"train_size": 96, "batch_size": 48, "search": [], "lambdas": 0.1}  # few questions have a near miss
    before = reopen(**sizes)
    study = reopen(perturbations=[*PAPER, *NATURAL], conditions=list(NATURAL), mlm_model=mlms["bert"], **sizes)
    assert study.key(study.run("all")) == before.key(before.run("all"))
    rows = study.frame("cross_perturbation", text=True)
    assert trained == [{name: 0.1} for name in NATURAL]
    natural = rows[rows["view"].isin(NATURAL)]
    assert set(natural["test"]) == {f"{name}, old answer" for name in NATURAL}
    assert natural.groupby("view")["changed"].any().all()
    clean = rows.query("view == 'clean'").groupby("id")[["question", "context"]].first().loc[natural["id"]]
    differs = (natural[["question", "context"]].to_numpy() != clean.to_numpy()).any(axis=1)
    assert list(differs) == list(natural["changed"])


def test_the_masked_model_is_part_of_its_own_keys_alone(mlms, tiny_settings, tmp_path):
    def keys(model):
        study = Study(out=tmp_path, **tiny_settings, perturbations=list(NATURAL), mlm_model=str(model))
        return {name: study.key(study.run(name)).name for name in ("none", *NATURAL)}

    copy = shutil.copytree(mlms["bert"], tmp_path / "copy")
    first = keys(mlms["bert"])
    assert keys(copy) == first
    model = transformers.AutoModelForMaskedLM.from_pretrained(copy)
    with torch.no_grad():
        model.bert.embeddings.position_embeddings.weight[-1] += 1  # which no probe reaches
    model.save_pretrained(copy)
    assert [name for name, key in keys(copy).items() if key != first[name]] == ["mlm_question"]


@pytest.mark.parametrize("name", NATURAL)
def test_perturb_writes_what_a_study_shows(mlms, tmp_path, name):
    path, examples = tmp_path / "out.json", sample("dev")
    assert cli("perturb", "sample_dev", "--with", name, "--set", f"mlm_model={mlms['bert']}", "-o", path).exit_code == 0
    mlm = MaskedModel(mlms["bert"])
    shown = {e.id: perturbqa.perturb(e, name, others=examples, mlm=mlm) for e in examples}
    written = {e.id: (e.question, e.context) for e in perturbqa.read(path).examples}
    assert written == {id: (own.question, own.context) for id, own in shown.items()}
    assert any(own.changed for own in shown.values())


def test_an_audit_and_a_kit_call_the_score_by_its_own_name(mlms, tiny_model, tmp_path):
    settings = ["--set", f"perturbations=del_que,{','.join(NATURAL)}", "--set", f"mlm_model={mlms['bert']}"]
    audit = cli("audit", tiny_model("bert"), "sample_dev", "--out", tmp_path / "audit", *settings)
    page = (tmp_path / "audit" / "audit.html").read_text("utf-8")
    for text in (audit.stdout, page):
        assert "old-answer F1" in text and "Names and numbers swapped (near_miss)" in text
    cli("human", "export", "sample_dev", "--out", tmp_path / "kit", "--per-perturbation", 2, *settings)
    tasks = json.loads((tmp_path / "kit" / "answer_key.json").read_text("utf-8"))["tasks"]
    answers = tmp_path / "answers.csv"
    answers.write_text("task_id,person,span\n" + "".join(f"{task['id']},ann,no_answer\n" for task in tasks))
    assert "old-answer F1 of people" in cli("human", "score", tmp_path / "kit", answers).stdout


def test_a_users_function_of_the_same_name_stays_theirs(tmp_path, tiny_model):
    plugin, first = tmp_path / "mine.py", sample("dev")[0]
    plugin.write_text("import perturbqa\n@perturbqa.register\ndef del_answer(example, rng):\n    return 'Mine.'\n")
    own = load_config(plugins=str(plugin))
    assert own.perturbations == (*PAPER, "del_answer")
    assert own.view("del_answer")(first).context == perturbqa.perturb(first, "del_answer").context == "Mine."
    assert load_config().view("del_answer")(first).context != "Mine."
    audit = cli("audit", tiny_model("bert"), "sample_dev", "--out", tmp_path, "--set", f"plugins={plugin}")
    assert "Your perturbation (del_answer)" in audit.stdout and "old-answer" not in audit.stdout
