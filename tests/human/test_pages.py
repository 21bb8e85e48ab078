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
from perturbqa.human.folder import PAGE
from perturbqa.human.pages import ASSETS, try_it_markup, volunteer_page
from perturbqa.human.tasks import draw_kit
from perturbqa.metrics import f1

LEAVING_IS_FREE = "dispatchEvent(new Event('beforeunload', {cancelable: true}))"


def word(page, text):
    return page.locator(".pq-word").get_by_text(text, exact=True).first


def button(page, label):
    return page.get_by_role("button", name=label, exact=True)


def press(page, label):
    button(page, label).click()


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def marked(page):
    return "".join(page.locator(".pq-chosen").all_text_contents())


def open_to_reload(page, path):
    """Opens a file under a made-up address, which is answered inside the browser.

    On about one return in a hundred to a file's own address, Chromium has forgotten the tab's storage. The answers
    are still there, but the page asks for the name again.
    """
    page.route("http://localhost/", lambda route: route.fulfill(path=path))
    page.goto("http://localhost/")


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
    open_to_reload(page, folder / PAGE)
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
    press(page, "Clear")
    word(page, "black").dblclick()
    assert marked(page) == "black"
    assert page.evaluate("document.documentElement.scrollWidth") <= 240


both_pages = pytest.mark.parametrize("which", ["volunteer", "try it"])


def on_a_phone(page, kit, which, tmp_path, lengths=None, reloads=False):
    """`lengths` are those of the passages, in words."""
    tasks = kit.tasks
    if lengths:
        tasks = [task.model_copy(update={"context": "word " * n}) for n, task in zip(lengths, tasks, strict=True)]
    markup = volunteer_page(kit.model_copy(update={"tasks": tasks})) if which == "volunteer" else try_it_markup(tasks)
    (tmp_path / "page.html").write_text(f"<!doctype html>{markup}", encoding="utf-8")
    page.set_viewport_size({"width": 360, "height": 640})
    if reloads:
        open_to_reload(page, tmp_path / "page.html")
    else:
        page.goto((tmp_path / "page.html").as_uri())
    if which == "volunteer":
        start(page, "a")


def middle(target):
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def hit(page, device, place, times=1):
    """Press one place of the screen, whatever comes to lie there."""
    page.mouse.move(*place)
    for count in range(1, times + 1):
        if device == "finger":
            page.touchscreen.tap(*place)
        else:
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)


def drag(page, source, target):
    page.mouse.move(*source)
    page.mouse.down()
    page.mouse.move(*target, steps=4)
    page.mouse.up()


def answer(page):
    return page.inner_text(".pq-answer")


@both_pages
@pytest.mark.parametrize("device", ["finger", "mouse"])
@pytest.mark.parametrize("lengths", [(10, 20, 30, 5), (300, 10, 150, 40)], ids=["short", "taller than the screen"])
def test_pressing_one_place_again_presses_the_same_button(page, kit, tmp_path, which, device, lengths):
    on_a_phone(page, kit, which, tmp_path, lengths)
    page.locator(".pq-word").last.click()
    for label, tasks in [("Next", kit.tasks[1:]), ("Previous", kit.tasks[2::-1])]:
        place = middle(button(page, label))
        for task in tasks:
            hit(page, device, place)
            assert page.locator(".pq-question").text_content() == task.question
            assert 0 <= page.locator(".pq-question").bounding_box()["y"] < 600
            assert answer(page) == ("Your answer: “word”" if task is kit.tasks[0] else "Nothing is marked yet.")


@both_pages
@pytest.mark.parametrize("device", ["finger", "mouse"])
def test_a_tap_right_after_moving_on_counts(page, kit, tmp_path, which, device):
    page.clock.install()
    on_a_phone(page, kit, which, tmp_path)
    page.clock.pause_at(2**32)
    hit(page, device, middle(button(page, "There is no answer")))
    hit(page, device, middle(button(page, "Next")), times=2)
    hit(page, device, middle(word(page, "met")))
    assert marked(page) == "met"


@both_pages
@pytest.mark.parametrize("device", ["finger", "mouse"])
def test_a_double_press_of_any_other_button_marks_nothing(page, kit, tmp_path, which, device):
    on_a_phone(page, kit, which, tmp_path, (150, 5, 5, 5))
    for label, expected in [("Clear", "Nothing is marked yet."), ("There is no answer", "there is no answer")]:
        page.locator(".pq-word").first.click()
        page.locator(".pq-word").last.click()
        long = answer(page)  # of many lines, which the button takes off the page
        page.evaluate("scrollBy(0, document.querySelector('.pq-none').getBoundingClientRect().top - 100)")
        hit(page, device, middle(button(page, label)), times=2)
        assert answer(page).endswith(expected)
        hit(page, device, middle(button(page, "Undo")), times=2)
        assert answer(page) == long
        press(page, "Clear")
    press(page, "Undo")
    if which == "volunteer":
        for _ in kit.tasks[1:]:
            press(page, "Next")
            press(page, "There is no answer")
        hit(page, device, middle(button(page, "Change person")), times=2)
        page.get_by_label("Your name").fill("a")
    hit(page, device, middle(button(page, "Start" if which == "volunteer" else "Show my score")), times=2)
    assert answer(page) == long


@both_pages
@pytest.mark.parametrize("way", ["drag", "two clicks", "none", "coming back"])
def test_enter_and_space_leave_an_answer_that_the_mouse_gave(page, kit, tmp_path, which, way):
    on_a_phone(page, kit, which, tmp_path)
    keys(page, "ArrowRight")
    if way == "drag":
        drag(page, middle(word(page, "cat")), middle(word(page, "on")))
    elif way == "two clicks":
        word(page, "cat").click()
        word(page, "on").click()
    else:
        press(page, "There is no answer")
    if way == "coming back":
        press(page, "Next")
        button(page, "Previous").press("Enter")
    expected = "“cat sat on”" if way in ("drag", "two clicks") else "there is no answer"
    for key in ("Enter", " ", "Enter"):
        keys(page, key)
        assert answer(page) == f"Your answer: {expected}"
    assert way == "none" or "arrow keys" in page.inner_text(".pq-hint")


@both_pages
@pytest.mark.parametrize("device", ["finger", "mouse"])
def test_presses_inside_the_marked_span_leave_it(page, kit, tmp_path, which, device):
    on_a_phone(page, kit, which, tmp_path)
    hit(page, device, middle(word(page, "black")))
    hit(page, device, middle(word(page, "on")), times=2)
    for times in (1, 2, 3):
        hit(page, device, middle(word(page, "cat")), times)
        assert marked(page) == "black cat sat on" and "press Clear" in page.inner_text(".pq-hint")
    x, y = middle(word(page, "black"))
    drag(page, (x - 8, y), (x + 8, y))  # an unsteady click
    word(page, "cat").select_text()  # as a long press does
    page.evaluate("document.dispatchEvent(new Event('selectionchange'))")
    assert marked(page) == "black cat sat on"


def test_undo_takes_back_a_stray_tap_a_drag_and_escape(page, kit, tmp_path):
    on_a_phone(page, kit, "volunteer", tmp_path, reloads=True)
    drag(page, middle(word(page, "black")), middle(word(page, "cat")))
    assert button(page, "Undo").is_disabled()
    for accident in (
        lambda: hit(page, "finger", middle(word(page, "red")), times=2),
        lambda: drag(page, middle(word(page, "sat")), middle(word(page, "red"))),
        lambda: page.locator(".pq-passage").press("Escape"),
    ):
        accident()
        assert marked(page) != "black cat"
        press(page, "Undo")
        assert marked(page) == "black cat"
    page.reload()
    assert marked(page) == "black cat"


MARK_SAT_ON_A = {
    "two clicks": lambda page: [word(page, text).click() for text in ("sat", "a")],
    "two double clicks": lambda page: [word(page, text).dblclick() for text in ("sat", "a")],
    "a double click, then a click": lambda page: [word(page, "sat").dblclick(), word(page, "a").click()],
    "a double tap, then a tap": lambda page: [word(page, text).tap() for text in ("sat", "sat", "a")],
    "enter": lambda page: keys(page, "Home", *["ArrowRight"] * 3, "Enter", "ArrowRight", "ArrowRight", "Enter"),
    "shift": lambda page: keys(page, "Home", *["ArrowRight"] * 3, "Shift+ArrowRight", "Shift+ArrowRight"),
}


@pytest.mark.parametrize("way", MARK_SAT_ON_A)
def test_undo_brings_back_the_earlier_answer_however_the_new_one_was_marked(page, kit, tmp_path, way):
    on_a_phone(page, kit, "volunteer", tmp_path)
    page.locator(".pq-passage").focus()
    keys(page, "Home", "Shift+ArrowRight", "Shift+ArrowRight")
    for clears_first in (False, True):
        page.locator(".pq-passage").press("Escape" if clears_first else "Home")
        MARK_SAT_ON_A[way](page)
        assert marked(page) == "sat on a"
        press(page, "Undo")
        assert marked(page) == "The black cat"


@both_pages
def test_an_arabic_passage_runs_from_right_to_left_and_the_arrow_keys_follow(page, kit, tmp_path, which):
    arabic = kit.tasks[0].model_copy(update={"question": "متى تغادر؟", "context": "تغادر العبارة عند الظهر."})
    on_a_phone(page, kit.model_copy(update={"tasks": [arabic, kit.tasks[1]]}), which, tmp_path)
    directions = "nodes => nodes.map((node) => getComputedStyle(node).direction)"
    assert page.locator(".pq-question, .pq-passage").evaluate_all(directions) == ["rtl", "rtl"]
    page.locator(".pq-passage").focus()
    keys(page, "ArrowLeft", "Enter")
    assert marked(page) == "العبارة"
    press(page, "Next")
    assert page.locator(".pq-question, .pq-passage").evaluate_all(directions) == ["ltr", "ltr"]


def test_a_drag_that_left_the_passage_marks_nothing_in_the_next(page, kit, tmp_path):
    on_a_phone(page, kit, "volunteer", tmp_path)
    drag(page, middle(word(page, "red")), middle(page.locator(".pq-answer")))
    button(page, "Next").press("Enter")
    page.evaluate("document.dispatchEvent(new Event('selectionchange'))")
    assert page.inner_text("#progress") == "a: 1 of 4 answered."


def test_the_tap_that_ends_the_typing_of_a_number_answers_the_task_that_is_shown(page, folder):
    page.goto((folder / PAGE).as_uri())
    start(page, "a")
    page.get_by_label("Task", exact=True).fill("2")
    assert page.inner_text(".pq-question") == "Which agent?"
    word(page, "007").tap()
    assert marked(page) == "007" and "1 of 4" in page.inner_text("#progress")
    page.get_by_label("Task", exact=True).fill("99")
    keys(page, "Enter", "Enter")
    assert page.get_by_label("Task", exact=True).input_value() == "4" and marked(page) == ""


def test_leaving_asks_until_the_answers_are_saved_and_coming_back_finds_them(page, folder, tmp_path):
    open_to_reload(page, folder / PAGE)
    start(page, "a")
    assert page.evaluate(LEAVING_IS_FREE)
    word(page, "cat").click()
    page.goto("about:blank")
    page.go_back()
    assert marked(page) == "cat" and not page.evaluate(LEAVING_IS_FREE)
    save(page, tmp_path / "a.csv")
    page.reload()
    assert marked(page) == "cat" and page.evaluate(LEAVING_IS_FREE)


def test_an_answer_given_in_another_tab_is_shown(page, folder):
    other = page.context.new_page()
    for tab in (page, other):
        tab.goto((folder / PAGE).as_uri())
        start(tab, "a")
    word(other, "cat").click()
    assert page.locator(".pq-chosen").inner_text() == "cat"


def test_saving_is_confirmed_until_an_answer_changes(page, folder, tmp_path):
    page.goto((folder / PAGE).as_uri())
    start(page, "Ann")
    word(page, "cat").click()
    save(page, tmp_path / "a.csv")
    assert re.match(r"Saved 1 answer as answers-0123456789ab-Ann-[a-z]{4}-1\.csv\.", page.inner_text("#saved"))
    word(page, "sat").click()
    assert page.inner_text("#saved") == ""


def test_no_two_saves_of_different_answers_share_a_name(page, folder):
    page.goto((folder / PAGE).as_uri())
    start(page, "Ann")
    names = []
    for answers in (["There is no answer"], ["Next", "There is no answer"], ["Clear", "Next", "There is no answer"]):
        for label in answers:
            press(page, label)
        with page.expect_download() as download:
            press(page, "Save answers")
        names.append(download.value.suggested_filename)
        assert f" as {names[-1]}. " in page.inner_text("#saved")
    assert len(set(names)) == 3 and [name[-6:] for name in names] == ["-1.csv", "-2.csv", "-2.csv"]


def test_progress_stored_by_the_first_release_is_found(page, kit, folder, tmp_path):
    open_to_reload(page, folder / PAGE)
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
    assert not page.evaluate(LEAVING_IS_FREE)
    assert [row["text"] for row in save(page, tmp_path / "a.csv")] == ["cat"]
    assert page.evaluate(LEAVING_IS_FREE)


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


def test_the_results_show_the_question_that_was_deleted(page, run_notebook):
    page.set_content(
        run_notebook("human_evaluation", perturbations="del_que", conditions="none", try_per_perturbation=1)["shown"]
    )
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
