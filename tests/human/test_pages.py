"""The two pages in real Chromium. Every answer here is scripted."""

# ruff: noqa: F811 (pytest finds the imported fixtures by their names)

import csv
import json
import re
from random import Random

import pytest
from browser import browser, page  # noqa: F401
from support import cli, example, sample

from perturbqa import load_config
from perturbqa.human.chapter import try_it
from perturbqa.human.folder import PAGE
from perturbqa.human.pages import ASSETS, try_it_markup, volunteer_page
from perturbqa.human.tasks import draw_kit
from perturbqa.metrics import f1


def word(page, text):
    return page.locator(".pq-word").get_by_text(text, exact=True).first


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def marked(page):
    return "".join(page.locator(".pq-chosen").all_text_contents())


def start(page, name):
    page.get_by_label("Your name").fill(name)
    keys(page, "Enter")


def save(page, path):
    with page.expect_download() as download:
        press(page, "Save answers")
    download.value.save_as(path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def scores(folder, *paths):
    result = cli("human", "score", folder, *paths, "--json")
    assert "not that of their span" not in result.stderr
    return {view: (score["f1"], score["n"]) for view, score in json.loads(result.stdout).items()}


def test_select_reload_save_score(page, kit, folder, tmp_path):
    page.goto((folder / PAGE).as_uri())
    start(page, "Zoë")
    word(page, "black").hover()
    page.mouse.down()
    word(page, "sat").hover()
    page.mouse.up()
    assert marked(page) == "black cat sat"
    press(page, "Next")
    keys(page, "ArrowRight", "Enter")
    press(page, "Next")
    word(page, "Müller").tap()
    word(page, "Zoë").tap()

    page.reload()
    assert marked(page) == "Zoë  Müller"
    assert page.locator("#progress").inner_text() == "Zoë: 3 of 4 answered."
    press(page, "Next unanswered")
    assert page.locator(".pq-passage").text_content() == kit.tasks[3].context
    assert page.locator(".pq-question").text_content() == kit.tasks[3].question
    assert page.locator("img, b").count() == 0
    press(page, "There is no answer")

    rows = save(page, tmp_path / "a.csv")
    assert [row["span"] for row in rows] == ["chars[4:17]", "chars[6:9]", "chars[8:19]", "no_answer"]
    assert scores(folder, tmp_path / "a.csv") == {
        "del_func": (pytest.approx(90), 2),
        "del_que": (100, 1),
        "shuf_word": (0, 1),
        "shuf_sent": (None, 0),
    }


def test_every_way_to_mark_on_a_narrow_screen(page, folder):
    page.set_viewport_size({"width": 240, "height": 700})
    page.goto((folder / PAGE).as_uri())
    start(page, "a")
    keys(page, "ArrowRight", "Enter", "ArrowRight", "ArrowRight", " ")
    assert marked(page) == "black cat sat"
    keys(page, "End", "ArrowLeft", "Shift+ArrowLeft")
    assert marked(page) == "red mat"
    keys(page, "Escape")
    assert marked(page) == "" and page.locator("#save").is_disabled()
    keys(page, "Home", "ArrowDown")
    assert page.locator(".pq-cursor").bounding_box()["y"] > word(page, "The").bounding_box()["y"]
    keys(page, "ArrowUp", "Enter", "Enter")
    assert marked(page) == "The"
    for text, expected in [("cat", "cat"), ("on", "cat sat on"), ("red", "red")]:
        word(page, text).click()
        assert marked(page) == expected
    word(page, "black").dblclick()
    assert marked(page) == "black"
    assert page.evaluate("document.documentElement.scrollWidth") <= 240


def long_tasks(page, kit, which, tmp_path):
    """On a phone, with passages taller than the screen: whatever lay under a finger is a word of the next task."""
    tasks = [task.model_copy(update={"context": "word " * 200 * (n + 1)}) for n, task in enumerate(kit.tasks)]
    markup = volunteer_page(kit.model_copy(update={"tasks": tasks})) if which == "volunteer" else try_it_markup(tasks)
    (tmp_path / "long.html").write_text(markup, encoding="utf-8")
    page.set_viewport_size({"width": 360, "height": 640})
    page.clock.install(time=0)  # so that a slow machine cannot make two taps of a double tap
    page.goto((tmp_path / "long.html").as_uri())
    if which == "volunteer":
        start(page, "a")
    page.clock.pause_at(3600)


@pytest.mark.parametrize("which", ["volunteer", "try it"])
@pytest.mark.parametrize("device", ["finger", "mouse", "keyboard"])
def test_pressing_next_again_and_again_shows_the_next_question_and_keeps_its_answer(page, kit, tmp_path, which, device):
    long_tasks(page, kit, which, tmp_path)
    for button in ("Next", "There is no answer", "Previous"):
        press(page, button)
        page.clock.run_for(1000)
    button = page.get_by_role("button", name="Next", exact=True)
    button.focus()
    box = button.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    for count in (1, 2, 3, 4):
        if device == "finger":
            page.touchscreen.tap(x + 3 * count, y - 3 * count)
        elif device == "mouse":
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
        else:
            keys(page, "Enter")
        page.clock.run_for(300)
    assert page.inner_text(".pq-answer") == "Your answer: there is no answer"
    assert page.inner_text(".pq-question") == "Which agent?"
    assert 0 <= page.locator(".pq-question").bounding_box()["y"] < 320

    page.clock.run_for(1000)
    keys(page, "Enter") if device == "keyboard" else word(page, "word").tap()
    assert marked(page) == "word" and page.locator(".pq-shield").count() == 0


def test_the_tap_that_ends_the_typing_of_a_number_answers_nothing(page, folder):
    page.goto((folder / PAGE).as_uri())
    start(page, "a")
    page.get_by_label("Task", exact=True).fill("2")
    page.locator(".pq-none").tap()
    assert page.inner_text(".pq-question") == "Which agent?" and "0 of 4" in page.inner_text("#progress")


def test_saving_is_confirmed_until_an_answer_changes(page, folder, tmp_path):
    page.goto((folder / PAGE).as_uri())
    start(page, "Ann")
    word(page, "cat").click()
    save(page, tmp_path / "a.csv")
    assert page.inner_text("#saved").startswith("Saved 1 answer as answers-0123456789ab-Ann.csv.")
    word(page, "sat").click()
    assert page.inner_text("#saved") == ""


def test_progress_stored_by_the_first_release_is_found(page, kit, folder, tmp_path):
    page.goto((folder / PAGE).as_uri())
    stored = {
        "localStorage": {
            "task_0123456789ab_0001/volunteer_ann_lee": "[4,13]",
            "task_0123456789ab_0002/volunteer_ann_lee": '"no_answer"',
        },
        "sessionStorage": {"0123456789ab": '{"name":"Ann Lee","index":0}'},
    }
    page.evaluate("stored => Object.keys(stored).forEach((kind) => Object.assign(window[kind], stored[kind]))", stored)
    page.reload()
    assert marked(page) == "black cat"
    assert [row["span"] for row in save(page, tmp_path / "a.csv")] == ["chars[4:13]", "no_answer"]


def test_a_number_is_one_word_and_a_range_is_two(page, kit):
    page.set_content(try_it_markup([kit.tasks[0].model_copy(update={"context": "Won 24–10, for $1,250.5."})]))
    assert page.locator(".pq-word").all_text_contents() == ["Won", "24", "–", "10", ",", "for", "$", "1,250.5", "."]


def test_two_volunteers_on_one_computer_stay_apart(page, folder, tmp_path):
    page.goto((folder / PAGE).as_uri())
    start(page, "=Ann")
    page.get_by_label("Task", exact=True).fill("3")
    keys(page, "Enter")
    word(page, "=").click()
    word(page, "北").click()
    press(page, "Change person")
    start(page, "007")
    word(page, "cat").click()
    assert [(row["person"], row["text"]) for row in save(page, tmp_path / "b.csv")] == [("volunteer_007", "cat")]

    later = page.context.new_page()
    later.goto(page.url)
    start(later, "=ann")
    assert later.get_by_label("Task", exact=True).input_value() == "4"
    (row,) = save(later, tmp_path / "a.csv")
    assert (row["person"], row["text"]) == ("volunteer_%3Dann", "'=1+1 in 北")


def test_without_storage_the_page_warns_and_still_saves(page, folder, tmp_path):
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new Error('denied'); }})")
    page.goto((folder / PAGE).as_uri())
    assert "Save them to a file" in page.get_by_role("alert").inner_text()
    start(page, "a")
    word(page, "cat").click()
    press(page, "Next")
    leaving_is_free = "dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert not page.evaluate(leaving_is_free)
    assert [row["text"] for row in save(page, tmp_path / "a.csv")] == ["cat"]
    assert page.evaluate(leaving_is_free)


def test_the_reader_sees_their_own_score(page, kit):
    page.set_content(try_it_markup(kit.tasks))
    assert page.locator(".pq-score").is_disabled()
    word(page, "cat").click()
    press(page, "Next")
    press(page, "There is no answer")
    assert not re.search("del_func|Accepted", page.inner_text("body"))
    press(page, "Show my score")
    assert page.inner_text(".pq-total") == "Your F1 is 33.3, on 2 of 4 tasks."
    assert page.locator("li").all_inner_texts() == [
        "Who sat?\ndel_func: F1 66.7. You chose “cat”. Accepted: “black cat”.",
        "Which agent?\ndel_func: F1 0.0. You chose no answer. Accepted: “007”.",
    ]


def test_the_results_show_the_question_that_was_deleted(page):
    page.set_content(try_it(load_config("paper", perturbations="del_que"), 1, 0).markup)
    passage = page.locator(".pq-passage").text_content()
    questions = [e.question for e in sample("dev") if e.context == passage]
    assert not any(question in page.inner_text("body") for question in questions)
    press(page, "There is no answer")
    press(page, "Show my score")
    assert page.inner_text("li .pq-question") in questions


def test_added_spaces_cost_the_reader_nothing(page):
    config = load_config("paper", perturbations="del_que", spacing="tokenized")
    page.set_content(try_it_markup(draw_kit([example("😀, use rock/pop.", "rock/pop")], "test", config, 1, 0).tasks))
    word(page, "rock").click()
    word(page, "pop").click()
    assert marked(page) == "rock / pop"
    press(page, "Show my score")
    assert page.inner_text(".pq-total") == "Your F1 is 100.0, on 1 of 1 tasks."


def test_the_browsers_f1_is_the_librarys(page):
    pieces = ["a", "An", "THE", "cat", "cat ", "é", "e\u0301", "İ", "ΟΣ", "ß", "²", "7", "😀", "北", "–", "’", *"     "]
    pieces += ["\n", "\xa0", "\x1c", "\x85", "\ufeff", "\u200b", *"!/:@[\\]^_`{~.-"]
    rng = Random(0)
    texts = ["".join(rng.choices(pieces, k=rng.randrange(10))) for _ in range(3000)]
    cases = [(one + other, [other, f"{one} {rng.choice(texts)}"]) for one, other in zip(texts, texts[1:], strict=False)]
    expected = [f1(prediction, answers) for prediction, answers in cases]
    assert len(set(expected)) > 10
    page.add_script_tag(path=ASSETS / "f1.js")
    assert page.evaluate("cases => JSON.parse(cases).map((each) => f1(...each))", json.dumps(cases)) == expected
