from IPython.display import display

from perturbqa.display.html import table
from perturbqa.study.jobs import searches
from perturbqa.study.study import Study


def show_searches(study: Study) -> None:
    for model in study.config.models:
        for name in searches(study.config, model):
            search = study.search(model, name)
            display(table(search.round(2), f"This run, {model}, {name}"))
            search.rename(index=str).plot(y=["clean_entropy", "perturbed_entropy"], marker="o", title=name)


def show_clean_against_shuffled(study: Study) -> None:
    for model in study.config.models:
        if "shuf_sent" in searches(study.config, model):
            axes = study.search(model, "shuf_sent").plot.scatter("clean_f1", "perturbed_f1", title=model)
            axes.axline((axes.get_xlim()[0],) * 2, slope=1, color="black")
