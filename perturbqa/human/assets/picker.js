// The span picker, which drives the markup of picker.html.
// A choice is null (not made yet), NO_ANSWER, or [start, end] in code points, as Python counts them.
//
// Three rules keep an answer from accidents, and none depends on how fast the person is:
// a press inside the marked span never changes it, no button moves from under the finger, and Undo takes a change back.

const NO_ANSWER = "no_answer";

// Marks stand alone, except inside a number, so that an answer can begin or end at any of them.
// So does each character of the scripts that have no spaces.
const WORD =
  /(?:(?![\p{sc=Han}\p{sc=Hira}\p{sc=Kana}])[\p{L}\p{N}\p{M}](?:(?<=\d)[.,](?=\d))?)+|\S(?:\u200d\S|[\p{M}\p{EMod}])*/gu;

function chosenText(passage, choice) {
  return Array.isArray(choice) ? [...passage].slice(...choice).join("") : "";
}

// Set apart from the English around it, since it may run from right to left.
function quoted(text) {
  return Object.assign(document.createElement("bdi"), { textContent: `\u201c${text}\u201d` });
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
    this.root = root;
    this.onChoice = onChoice;
    this.box = this.part("passage");
    this.passage = "";
    this.pieces = []; // the words and the gaps between them, each with its node and its span
    this.words = [];
    this.choice = null;
    this.replaced = null; // the choice that Undo brings back
    this.earlier = null; // the choice before the one that is being marked
    this.cursor = 0; // the index of the word that the keyboard is at
    this.anchor = null; // the index of the first word, while a span waits for its last
    this.isAimed = false; // whether the keyboard has moved to a word, so that Enter may mark it
    this.isStretching = false; // with Shift and an arrow key
    this.isDragging = false;
    this.box.addEventListener("mousedown", (event) => {
      this.isAimed = false;
      if (event.detail > 1) event.preventDefault(); // a double or triple click would select
    });
    this.box.addEventListener("click", (event) => this.click(event));
    this.box.addEventListener("keydown", (event) => this.press(event));
    this.box.addEventListener("keyup", (event) => {
      if (event.key === "Tab" && !this.choice) this.isAimed = true;
    });
    document.addEventListener("selectionchange", () => this.takeSelection());
    this.part("none").addEventListener("click", () => this.finish(NO_ANSWER));
    this.part("clear").addEventListener("click", () => this.finish(null));
    this.part("undo").addEventListener("click", () => this.finish(this.replaced, { replaced: null }));
  }

  show(question, passage, choice) {
    this.holdHeight();
    this.dropSelection(); // or it would come to cover the new passage
    this.passage = passage;
    this.pieces = [];
    this.words = [];
    this.choice = choice;
    this.replaced = null;
    this.anchor = null;
    this.isAimed = false;
    this.part("question").textContent = question;
    this.box.replaceChildren();
    let appendedUpTo = 0;
    for (const match of passage.matchAll(WORD)) {
      if (match.index > appendedUpTo) this.append(passage.slice(appendedUpTo, match.index), "");
      this.words.push(this.append(match[0], "pq-word"));
      appendedUpTo = match.index + match[0].length;
    }
    this.cursor = Math.max(0, this.words.findIndex((word) => this.isChosen(word)));
    this.paint();
  }

  // A page that got shorter would scroll, and bring something else under the finger.
  holdHeight() {
    this.root.style.minHeight = this.root.getBoundingClientRect().height + "px";
  }

  append(text, className) {
    const start = this.pieces.at(-1)?.end ?? 0;
    const node = Object.assign(document.createElement("span"), { textContent: text, className });
    this.box.append(node);
    this.pieces.push({ node, start, end: start + [...text].length });
    return this.pieces.at(-1);
  }

  isChosen({ start, end }) {
    return Array.isArray(this.choice) && this.choice[0] <= start && end <= this.choice[1];
  }

  // `hint` says why a press changed nothing.
  paint(hint = "") {
    this.holdHeight();
    for (const piece of this.pieces) {
      piece.node.classList.toggle("pq-chosen", this.isChosen(piece));
      piece.node.classList.toggle("pq-cursor", piece === this.words[this.cursor]);
    }
    const none = this.choice === NO_ANSWER;
    const answer = none ? "there is no answer" : quoted(chosenText(this.passage, this.choice));
    this.part("answer").replaceChildren(...(this.choice ? ["Your answer: ", answer] : ["Nothing is marked yet."]));
    this.part("hint").textContent = hint;
    this.part("none").setAttribute("aria-pressed", none);
    this.part("undo").disabled = !this.replaced;
  }

  choose(choice, { replaced = this.choice ?? this.replaced } = {}) {
    if (String(choice) === String(this.choice)) return this.paint();
    this.choice = choice;
    this.replaced = replaced;
    this.paint();
    this.onChoice(choice);
  }

  finish(choice, options) {
    this.anchor = null;
    this.isAimed = false;
    this.dropSelection();
    this.choose(choice, options);
  }

  dropSelection() {
    this.isDragging = false;
    if (this.box.contains(getSelection().anchorNode)) getSelection().removeAllRanges();
  }

  between(one, other) {
    return [this.words[Math.min(one, other)].start, this.words[Math.max(one, other)].end];
  }

  // An answer is marked in several steps, and Undo takes them all back. So it is here that the earlier answer is kept.
  begin(anchor) {
    this.anchor = anchor;
    this.earlier = this.choice ?? this.replaced;
    this.isStretching = false;
  }

  stretchTo(index) {
    this.choose(this.between(this.anchor, index), { replaced: this.earlier });
  }

  // Whatever follows a stretch with Shift begins another answer.
  endStretching() {
    if (this.isStretching) this.anchor = null;
    this.isStretching = false;
  }

  // The first mark is a whole answer already. The second stretches it, and a third outside it starts anew.
  mark(index) {
    this.endStretching();
    this.cursor = index;
    if (this.isChosen(this.words[index])) {
      this.anchor = null;
      return this.paint("This word is marked. To mark less, press Clear first.");
    }
    const isFirst = this.anchor === null;
    if (isFirst) this.begin(index);
    this.stretchTo(index);
    if (!isFirst) this.anchor = null;
  }

  click(event) {
    const index = this.words.findIndex((word) => word.node === event.target);
    const isRepeat = index === this.anchor; // a double click on the first word still waits for the last
    if (!this.takeSelection() && index >= 0 && !isRepeat) this.mark(index);
    this.dropSelection();
  }

  // A drag or a long press makes the browser's own selection, which widens to whole words.
  // Returns whether the selection became the choice.
  takeSelection() {
    const selection = getSelection();
    if (selection.isCollapsed || !this.box.contains(selection.anchorNode)) {
      this.isDragging = false;
      return false;
    }
    const range = selection.getRangeAt(0);
    const touched = this.words.filter(({ node: { firstChild: text } }) => {
      const justBefore = range.startContainer === text && range.startOffset === text.length;
      const justAfter = range.endContainer === text && range.endOffset === 0;
      return range.intersectsNode(text) && !justBefore && !justAfter;
    });
    // Within one word it may be an unsteady click or a resting finger, which must not replace an answer.
    if (touched.length < (this.choice && !this.isDragging ? 2 : 1)) return false;
    this.cursor = this.words.indexOf(touched[0]);
    if (!this.isDragging) this.begin(this.cursor);
    this.anchor = touched.length === 1 ? this.cursor : null;
    this.choose([touched[0].start, touched.at(-1).end], { replaced: this.earlier });
    this.isDragging = true;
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

  // Until the keyboard has aimed at a word, the key may be the one that pressed Next, or be meant to confirm.
  markByKey(event) {
    if (!this.isAimed) this.paint("To mark with the keyboard, first move to a word with the arrow keys.");
    else if (!event.repeat) this.mark(this.cursor);
  }

  destination(key) {
    if (key === "ArrowUp" || key === "ArrowDown") return this.nearestOnNextLine(key === "ArrowUp" ? -1 : 1);
    const step = getComputedStyle(this.box).direction === "rtl" ? -1 : 1;
    return { ArrowLeft: this.cursor - step, ArrowRight: this.cursor + step, Home: 0, End: this.words.length - 1 }[key];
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
    this.isAimed = true;
    if (!stretching) this.endStretching();
    else if (this.anchor === null) this.begin(this.cursor);
    this.cursor = index;
    this.isStretching = stretching;
    if (stretching) this.stretchTo(index);
    else this.paint();
    this.part("spoken").textContent = this.words[index].node.textContent;
    this.words[index].node.scrollIntoView({ block: "nearest" });
  }
}
