// The chapter's tasks, scored in the reader's browser. Nothing is stored or sent.

// As Task.answer_text: the spaces that a control added must not cost a right answer points.
function scoredText(item, choice) {
  const text = chosenText(item.passage, choice);
  if (!text || item.before_spacing === null) return text;
  const visible = (string) => [...string.matchAll(/[^\p{White_Space}\x1c-\x1f]/gu)];
  const skipped = visible(chosenText(item.passage, [0, choice[0]])).length;
  const places = visible(item.before_spacing).slice(skipped, skipped + visible(text).length);
  return item.before_spacing.slice(places[0].index, places.at(-1).index + places.at(-1)[0].length);
}

function resultLine({ item, choice, index, score }) {
  const yours = choice === NO_ANSWER ? "no answer" : quoted(chosenText(item.passage, choice));
  const gold = [...new Set(item.gold)].flatMap((answer) => [" or ", quoted(answer)]).slice(1);
  const asked = Object.assign(document.createElement("div"), { className: "pq-question", dir: "auto" });
  asked.textContent = item.asked;
  const line = Object.assign(document.createElement("li"), { value: index + 1 });
  line.append(asked, `${item.view}: F1 ${score.toFixed(1)}. You chose `, yours, ". Accepted: ", ...gold, ".");
  return line;
}

function startTryIt(root) {
  const items = JSON.parse(root.dataset.items);
  const choices = items.map(() => null);
  let current = 0;
  const picker = new SpanPicker(root, (choice) => {
    choices[current] = choice;
    offerScore();
  });
  const part = picker.part;

  function offerScore() {
    part("score").disabled = !choices.some(Boolean);
    part("outcome").hidden = true;
  }

  function show(index) {
    current = index;
    picker.show(items[index].question, items[index].passage, choices[index]);
    part("place").textContent = `Task ${index + 1} of ${items.length}`;
    part("previous").disabled = index === 0;
    part("next").disabled = index === items.length - 1;
    offerScore();
  }

  function goTo(index) {
    show(index);
    picker.box.focus({ preventScroll: true });
  }

  function showScore() {
    const results = items
      .map((item, index) => ({ item, index, choice: choices[index] }))
      .filter(({ choice }) => choice)
      .map((result) => ({ ...result, score: 100 * f1(scoredText(result.item, result.choice), result.item.gold) }));
    const mean = results.reduce((sum, { score }) => sum + score, 0) / results.length;
    part("total").textContent = `Your F1 is ${mean.toFixed(1)}, on ${results.length} of ${items.length} tasks.`;
    part("results").replaceChildren(...results.map(resultLine));
    part("outcome").hidden = false;
    part("total").focus();
  }

  part("next").addEventListener("click", () => goTo(current + 1));
  part("previous").addEventListener("click", () => goTo(current - 1));
  part("score").addEventListener("click", showScore);
  part("waiting").remove();
  part("work").hidden = false;
  show(0);
}

// Jupyter runs an output's script in its own way, so look for the widgets that still wait instead of for this script.
for (const waiting of document.querySelectorAll(".pq-try > .pq-waiting")) startTryIt(waiting.parentElement);
