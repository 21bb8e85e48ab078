import pytest

from perturbqa.human.folder import write_kit
from perturbqa.human.tasks import Kit, Task

STUDY = "0123456789ab"
TASKS = [
    ("del_func", "Who sat?", "The black cat sat on a red mat.", "black cat"),
    ("del_func", "Which agent?", "Agent 007 won 3-4 at café NA, 1/2 awake.", "007"),
    ("del_que", "", "😀 𝒳 met Zoë  Müller\r\nat -5 degrees, =1+1 in 北京市.", "Zoë  Müller"),
    ("shuf_word", "=<b>Who</b>?", '</script><img src=x onerror="alert(1)"> &amp; ${question} <!-- $5 \\n end', "end"),
]


@pytest.fixture
def kit():
    """Four tasks with awkward text. Nothing was drawn for `shuf_sent`."""
    tasks = [
        Task(
            id=f"task_{STUDY}_{number:04}",
            question=question,
            context=context,
            view=view,
            question_id=f"q{number}",
            gold=(gold,),
            changed=True,
            before_spacing=None,
        )
        for number, (view, question, context, gold) in enumerate(TASKS, start=1)
    ]
    views = ("del_func", "del_que", "shuf_word", "shuf_sent")
    return Kit(study=STUDY, source="test", seed=0, keep_answer=True, spacing="natural", views=views, tasks=tasks)


@pytest.fixture
def folder(kit, tmp_path):
    write_kit(kit, tmp_path / "study")
    return tmp_path / "study"


@pytest.fixture
def scripted(kit, tmp_path):
    """Write a volunteer's file from scripted (task number, person, text or None) answers."""

    def write(*answers, name="answers.csv"):
        lines = ["task_id,person,span,text"]
        for number, person, text in answers:
            task = kit.tasks[number - 1]
            start = task.context.index(text or "")
            span = f"chars[{start}:{start + len(text)}]" if text else "no_answer"
            lines.append(f"{task.id},{person},{span},{text or ''}")
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        return tmp_path / name

    return write
