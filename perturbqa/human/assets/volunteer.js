// The volunteer page: who is answering, what they chose, and the file that they send back.

const byId = (id) => document.getElementById(id);
const study = JSON.parse(byId("study").textContent);
const tasks = study.tasks;
const choices = new Map(); // by storage key, so that people on one computer stay apart
let seat = null; // the name and the place in the tasks

// Private windows and strict settings refuse storage, and a full one refuses to grow.
function withStorage(action) {
  try {
    return action();
  } catch {
    byId("forgetful").hidden = false;
    return null;
  }
}

// A private window forgets its storage on closing. So leaving asks first, until a file has the answers.
const unsavedPeople = new Set(withStorage(() => JSON.parse(sessionStorage.getItem(study.id + "/unsaved"))));

function setUnsaved(isUnsaved) {
  if (isUnsaved) unsavedPeople.add(personId());
  else unsavedPeople.delete(personId());
  withStorage(() => sessionStorage.setItem(study.id + "/unsaved", JSON.stringify([...unsavedPeople])));
}

// ASCII with a prefix: no spreadsheet or change of encoding alters it.
const personId = () => "volunteer_" + encodeURIComponent(seat.name.normalize().toLowerCase().replace(/\s+/g, "_"));
// One key for each answer, so that two tabs never overwrite each other's work.
const keyOf = (task) => task.task_id + "/" + personId();

function choiceFor(task) {
  const key = keyOf(task);
  return choices.has(key) ? choices.get(key) : withStorage(() => JSON.parse(localStorage.getItem(key)));
}

const picker = new SpanPicker(document.querySelector("main"), (choice) => {
  const key = keyOf(tasks[seat.index]);
  choices.set(key, choice);
  withStorage(() => {
    localStorage.setItem(key, JSON.stringify(choice));
    choices.delete(key); // memory holds only what storage refused
  });
  setUnsaved(tasks.some(choiceFor));
  showProgress();
});

function showProgress() {
  const answered = tasks.filter(choiceFor).length;
  const finished = answered === tasks.length;
  byId("progress").textContent =
    `${seat.name}: ${answered} of ${tasks.length} answered.` + (finished ? " Thank you! Now save your answers." : "");
  byId("save").disabled = answered === 0;
  byId("save").classList.toggle("pq-main", finished);
  byId("open").disabled = finished;
  byId("saved").textContent = ""; // the file may be out of date now, or another person's
}

// The seat lasts as long as the tab: a reload keeps it, and the next person to open the page is asked for a name.
function sit(newSeat) {
  seat = newSeat;
  picker.holdHeight();
  withStorage(() => sessionStorage.setItem(study.id, JSON.stringify(seat)));
  byId("welcome").hidden = seat !== null;
  byId("work").hidden = seat === null;
  if (seat === null) return;
  if (document.activeElement !== byId("number")) showNumber();
  const task = tasks[seat.index];
  picker.show(task.question, task.passage, choiceFor(task));
  byId("previous").disabled = seat.index === 0;
  byId("next").disabled = seat.index === tasks.length - 1;
  showProgress();
}

const showNumber = () => (byId("number").value = seat.index + 1);
const turnTo = (index) => sit({ name: seat.name, index: Math.max(0, Math.min(index, tasks.length - 1)) });

// The buttons stick to the top of the screen, so this scrolls to the question and leaves them where they are.
function goTo(index) {
  turnTo(index);
  picker.box.focus({ preventScroll: true });
  scrollBy(0, Math.min(0, byId("work").getBoundingClientRect().top));
}

function unansweredAfter(index) {
  const later = tasks.findIndex((task, other) => other > index && !choiceFor(task));
  return later >= 0 ? later : tasks.findIndex((task) => !choiceFor(task));
}

// A hash of a text, as four letters. The modulus is a prime just under 26 ** 4.
function fingerprint(text) {
  const sum = [...text].reduce((sum, character) => (sum * 257 + character.codePointAt(0)) % 456959, 0);
  return [3, 2, 1, 0].map((place) => String.fromCharCode(97 + (Math.floor(sum / 26 ** place) % 26))).join("");
}

// A browser renames a second file of one name, and the page would then name the first. So other answers, or more of
// them, get another name.
function fileName(rows) {
  const person = seat.name.replace(/[^\p{L}\p{N}]+/gu, "_");
  return `answers-${study.id}-${person}-${fingerprint(rows.join())}-${rows.length}.csv`;
}

function save() {
  const rows = tasks.filter(choiceFor).map((task) => {
    const { span, text } = answerCells(task.passage, choiceFor(task));
    return [task.task_id, personId(), span, '"' + text.replaceAll('"', '""') + '"'].join(",");
  });
  // Without the byte-order mark, Excel does not read the file as UTF-8.
  const file = new Blob(["\ufeff", ["task_id,person,span,text", ...rows, ""].join("\r\n")], { type: "text/csv" });
  const download = fileName(rows);
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download }).click();
  setUnsaved(false);
  byId("saved").textContent =
    `Saved ${rows.length} ${rows.length === 1 ? "answer" : "answers"} as ${download}. ` +
    "Find it among your downloads, and send it to whoever asked you.";
  byId("saved").scrollIntoView({ block: "nearest" });
}

byId("welcome").addEventListener("submit", (event) => {
  event.preventDefault();
  seat = { name: byId("name").value.trim() };
  event.target.reset();
  goTo(unansweredAfter(tasks.findLastIndex(choiceFor)));
});
// The task follows the typing, so that the tap that ends it meets the task that it was aimed at.
byId("number").addEventListener("input", ({ target }) => target.value && turnTo(Math.round(target.value) - 1));
byId("number").addEventListener("keydown", (event) => event.key === "Enter" && goTo(seat.index));
byId("number").addEventListener("blur", () => seat && showNumber());
byId("previous").addEventListener("click", () => goTo(seat.index - 1));
byId("next").addEventListener("click", () => goTo(seat.index + 1));
byId("open").addEventListener("click", () => goTo(unansweredAfter(seat.index)));
byId("save").addEventListener("click", save);
byId("leave").addEventListener("click", () => {
  sit(null);
  byId("name").focus();
});
// Another tab may have answered meanwhile, and a task that looks unanswered invites a second answer.
for (const type of ["storage", "pageshow"]) addEventListener(type, () => seat && sit(seat));
addEventListener("beforeunload", (event) => {
  if (unsavedPeople.size) event.preventDefault();
});

withStorage(() => localStorage.length); // warns before any work is at stake
sit(withStorage(() => JSON.parse(sessionStorage.getItem(study.id))));
