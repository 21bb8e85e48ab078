// perturbqa.metrics.f1 for the browser. The character classes are Python's \w and str.split, which differ from ours.

function answerWords(text) {
  return text
    .toLowerCase()
    .replace(/[!-\/:-@\[-`{-~]/g, "")
    .replace(/(?<![\p{L}\p{N}])(?:a|an|the)(?![\p{L}\p{N}])/gu, " ")
    .split(/[\p{White_Space}\x1c-\x1f]+/u)
    .filter(Boolean);
}

function f1(prediction, answers) {
  const predicted = answerWords(prediction);
  const scores = answers.map(answerWords).map((gold) => {
    const unmatched = [...gold];
    for (const word of predicted) {
      if (unmatched.includes(word)) unmatched.splice(unmatched.indexOf(word), 1);
    }
    const shared = gold.length - unmatched.length;
    return shared && (2 * shared) / (predicted.length + gold.length);
  });
  return Math.max(0, ...scores);
}
