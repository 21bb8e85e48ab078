// One Mechanical Turk task: the picker fills the form's two fields.

const root = document.getElementById("pq-task");
const field = (name) => root.querySelector("input[name=" + name + "]");
const reminder = root.querySelector("#pq-reminder");
const passage = root.querySelector("#pq-passage-cell").textContent;

const picker = new SpanPicker(root, (choice) => {
  const { span, text } = answerCells(passage, choice);
  field("span").value = span;
  field("text").value = text.replace(/[\u{10000}-\u{10ffff}]/gu, "?"); // Turk refuses four-byte characters
  reminder.hidden = true;
});
picker.show(root.querySelector("#pq-question-cell").textContent, passage, null);

function requireChoice(event) {
  if (picker.choice) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  reminder.hidden = false;
}

// Turk adds the submit button itself: a crowd-button, or a plain one in its older layout.
addEventListener("submit", requireChoice, true);
addEventListener("click", (event) => event.target.closest("[form-action=submit]") && requireChoice(event), true);
