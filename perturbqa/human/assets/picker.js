// The span picker, which drives the markup of picker.html.
// A choice is null (not made yet), NO_ANSWER, or [start, end] in code points, as Python counts them.

const NO_ANSWER = "no_answer";

// Marks stand alone, except inside a number, so that an answer can begin or end at any of them.
// So does each character of the scripts that have no spaces.
const WORD =
  /(?:(?![\p{sc=Han}\p{sc=Hira}\p{sc=Kana}])[\p{L}\p{N}\p{M}](?:(?<=\d)[.,](?=\d))?)+|\S(?:\u200d\S|[\p{M}\p{EMod}])*/gu;

const DOUBLE_PRESS = 600; // milliseconds

// A button may change what lies under the finger. A shield there takes the rest of a double tap, or of a burst.
function shield({ clientX, clientY }) {
  const cover = Object.assign(document.createElement("div"), { className: "pq-shield" });
  Object.assign(cover.style, { left: clientX + "px", top: clientY + "px" });
  let timer;
  const renew = () => {
    clearTimeout(timer);
    timer = setTimeout(() => cover.remove(), DOUBLE_PRESS);
  };
  cover.addEventListener("pointerdown", renew);
  cover.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus, and selects nothing
  document.body.append(cover);
  renew();
}

function chosenText(passage, choice) {
  return Array.isArray(choice) ? [...passage].slice(...choice).join("") : "";
}

// The two cells of an answer file. Only `span` is scored; `text` is for people, and must not run as a formula.
function answerCells(passage, choice) {
  const text = chosenText(passage, choice).replace(/\s+/g, " ");
  return {
    span: Array.isArray(choice) ? "chars[" + choice.join(":") + "]" : (choice ?? ""),
    text: text.replace(/(^|[,;] ?)(?=[=+\-@])/g, "$1'"),
  };
}

class SpanPicker {
  constructor(root, onChoice) {
    this.part = (name) => root.querySelector(".pq-" + name);
    this.box = this.part("passage");
    this.onChoice = onChoice;
    this.words = [];
    this.enteredAt = -Infinity;
    root.addEventListener("pointerdown", () => (this.wordsWhenPressed = this.words), true);
    root.addEventListener("click", (event) => this.screen(event), true);
    this.box.addEventListener("click", (event) => this.click(event));
    this.box.addEventListener("keydown", (event) => this.press(event));
    document.addEventListener("selectionchange", () => this.takeSelection());
    this.part("none").addEventListener("click", () => this.finish(NO_ANSWER));
    this.part("clear").addEventListener("click", () => this.finish(null));
  }

  show(question, passage, choice) {
    Object.assign(this, { passage, choice, pieces: [], words: [], cursor: 0, anchor: null });
    this.part("question").textContent = question;
    this.box.replaceChildren();
    let done = 0;
    for (const match of passage.matchAll(WORD)) {
      if (match.index > done) this.append(passage.slice(done, match.index), "");
      this.words.push(this.append(match[0], "pq-word"));
      done = match.index + match[0].length;
    }
    this.paint();
  }

  // Call after show, when the person asked for another task. If not all of it fits, its top is shown.
  enter(top) {
    this.enteredAt = performance.now();
    this.box.focus({ preventScroll: true });
    for (const part of [this.box, top]) part.scrollIntoView({ block: "nearest", behavior: "instant" });
  }

  // A press that began on one task, as when it leaves the field of the task's number, must not answer another.
  screen(event) {
    if (!event.detail) return; // the keyboard's
    if ((this.wordsWhenPressed ?? this.words) !== this.words) event.stopPropagation();
    else if (event.target.closest("button")) shield(event);
    this.wordsWhenPressed = null;
  }

  append(text, className) {
    const start = this.pieces.at(-1)?.end ?? 0;
    const node = Object.assign(document.createElement("span"), { textContent: text, className });
    this.box.append(node);
    this.pieces.push({ node, start, end: start + [...text].length });
    return this.pieces.at(-1);
  }

  paint() {
    const [start, end] = Array.isArray(this.choice) ? this.choice : [0, 0];
    for (const piece of this.pieces) {
      piece.node.classList.toggle("pq-chosen", start <= piece.start && piece.end <= end);
      piece.node.classList.toggle("pq-cursor", piece === this.words[this.cursor]);
    }
    const none = this.choice === NO_ANSWER;
    const answer = none ? "there is no answer" : "\u201c" + chosenText(this.passage, this.choice) + "\u201d";
    this.part("answer").textContent = this.choice ? "Your answer: " + answer : "Nothing is marked yet.";
    this.part("none").setAttribute("aria-pressed", none);
  }

  choose(choice) {
    this.choice = choice;
    this.paint();
    this.onChoice(choice);
  }

  finish(choice) {
    this.anchor = null;
    if (this.box.contains(getSelection().anchorNode)) getSelection().removeAllRanges();
    this.choose(choice);
  }

  between(one, other) {
    return [this.words[Math.min(one, other)].start, this.words[Math.max(one, other)].end];
  }

  // The first mark is a whole answer already. The second stretches it, and a third starts anew.
  mark(index) {
    const first = this.anchor ?? index;
    this.anchor = this.anchor === null ? index : null;
    this.cursor = index;
    this.choose(this.between(first, index));
  }

  click(event) {
    const index = this.words.findIndex((word) => word.node === event.target);
    if (this.takeSelection()) this.finish(this.choice);
    else if (index >= 0) this.mark(index);
  }

  // A drag, a double click or a long press makes the browser's own selection, which widens to whole words.
  takeSelection() {
    const selection = getSelection();
    if (selection.isCollapsed || !this.box.contains(selection.anchorNode)) return false;
    const range = selection.getRangeAt(0);
    const touched = this.words.filter(({ node: { firstChild: text } }) => {
      const justBefore = range.startContainer === text && range.startOffset === text.length;
      const justAfter = range.endContainer === text && range.endOffset === 0;
      return range.intersectsNode(text) && !justBefore && !justAfter;
    });
    if (!touched.length) return false;
    this.anchor = null;
    this.choose([touched[0].start, touched.at(-1).end]);
    return true;
  }

  press(event) {
    if (event.ctrlKey || event.altKey || event.metaKey || !this.words.length) return;
    const target = this.destination(event.key);
    if (target !== undefined) this.move(Math.max(0, Math.min(target, this.words.length - 1)), event.shiftKey);
    else if (event.key === "Enter" || event.key === " ") this.markByKey(event);
    else if (event.key === "Escape") this.finish(null);
    else return;
    event.preventDefault();
    event.stopPropagation(); // a book can turn its pages with the arrow keys
  }

  // The key that pressed Next arrives here if it is held, or pressed twice.
  markByKey(event) {
    if (event.repeat || performance.now() - this.enteredAt < DOUBLE_PRESS) this.enteredAt = performance.now();
    else this.mark(this.cursor);
  }

  destination(key) {
    if (key === "ArrowUp" || key === "ArrowDown") return this.nearestOnNextLine(key === "ArrowUp" ? -1 : 1);
    return { ArrowLeft: this.cursor - 1, ArrowRight: this.cursor + 1, Home: 0, End: this.words.length - 1 }[key];
  }

  nearestOnNextLine(direction) {
    const boxes = this.words.map((word) => word.node.getBoundingClientRect());
    const here = boxes[this.cursor];
    const distances = boxes.map((box) => {
      const lines = Math.round((direction * (box.top - here.top)) / here.height);
      return lines > 0 ? lines * this.box.clientWidth + Math.abs(box.left - here.left) : Infinity;
    });
    const least = distances.reduce((one, other) => Math.min(one, other));
    return least === Infinity ? this.cursor : distances.indexOf(least);
  }

  move(index, stretching) {
    this.enteredAt = -Infinity;
    if (stretching) this.anchor ??= this.cursor;
    this.cursor = index;
    if (stretching) this.choose(this.between(this.anchor, index));
    else this.paint();
    this.part("spoken").textContent = this.words[index].node.textContent;
    this.words[index].node.scrollIntoView({ block: "nearest" });
  }
}
