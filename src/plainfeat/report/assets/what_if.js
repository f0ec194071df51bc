// The model itself, worked out again in the browser as the inputs change.

const CLASSES_SHOWN = 4;
// As in the model, past this a score's exponential means nothing.
const LARGEST_SCORE = 200;
const UNLISTED = "The model has no effect of its own for this value, so it uses the general one.";

const factorOf = (score) => Math.exp(clamped([-LARGEST_SCORE, LARGEST_SCORE])(score));

function expectedFrom(scores) {
  if (SCALE === "adds") return scores;
  if (SCALE === "multiplies") return scores.map(factorOf);
  if (SCALE === "odds") return scores.map((score) => 1 / (1 + Math.exp(-score)));
  const sizes = scores.map((score) => Math.exp(score - d3.max(scores)));
  return sizes.map((size) => size / d3.sum(sizes));
}

function valueWords(value, missing) {
  if (value === null) return missing;
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "string") return value.replaceAll(OTHER_LABEL, "any other value");
  return numberWords(value, Math.max(4, Math.ceil(Math.log10(Math.abs(value) + 1))), { useGrouping: Math.abs(value) >= 1e4 });
}

// A feature's value in words, its effect on each score, and any doubt about it.
function workedOut({ formula, labels, curve, effects, is_rare: isRare, steps, missing }, inputs) {
  const own = valueOfFormula(formula, inputs);
  const { value: number, group: label } = labels && curve ? own : { value: own, group: own };
  const size = curve ? curve.knots.length + 1 : 1,
    listed = labels?.indexOf(String(label));
  const first = size * (!labels ? 0 : label === null ? labels.length + 1 : listed < 0 ? labels.length : listed);
  const place = curve && number !== null ? placeOn(curve, Number(number)) : { slot: size - 1, fraction: 0 };
  const isUnseen = curve && number !== null ? isRare.slice(first, first + size).every(Boolean) : isRare[first + size - 1];
  // An input that is a feature by itself has its warning beside it already.
  const farOutside = curve && !("input" in formula) ? farOutsideWarning(number, curve.knots) : "";
  const labelled = formula.operands && labels && curve ? formula.operands[1] : formula;
  const unlisted = [...unlistedInputs(formula, inputs), ...(label !== null && listed < 0 ? inputsOf(labelled) : [])];
  const isQuantity = Boolean(curve) && number !== null && !steps.length;
  const words = [...(curve ? [steps[number - 1] ?? valueWords(number, missing)] : []), ...(labels ? [valueWords(label, curve ? "missing" : missing)] : [])];
  // A number is kept apart from any label, since only the label may break across lines.
  const quantity = isQuantity ? words[0] : "";
  return {
    quantity,
    words: words.join(" for ").slice(quantity.length),
    unlisted,
    effects: effects[0].map((_, output) => between((slot) => effects[first + slot][output], place)),
    warning: isUnseen ? "Fewer than 10 fitted rows were like this." : unlisted.length ? UNLISTED : farOutside,
  };
}

function predictionWords(expected, classes) {
  if (SCALE === "odds") return chanceWords(expected[0]);
  if (SCALE !== "classes") return withUnit(numberWords(expected[0], 4));
  const ranked = d3.sort(d3.range(expected.length), (k) => -expected[k]).slice(0, CLASSES_SHOWN);
  return ranked.map((k) => `${classes[k]}:\u00a0${chanceWords(expected[k])}`).join(" · ");
}

// What a score stands for, so that a column of these adds or multiplies up.
function scoreWords(score, isEffect) {
  if (SCALE === "adds") return withUnit(numberWords(score, 4, isEffect ? { signDisplay: "exceptZero" } : {}));
  const size = numberWords(factorOf(score), 4);
  if (isEffect) return `×\u00a0${size}`;
  return SCALE === "odds" ? `${size} to 1 (${chanceWords(expectedFrom([score])[0])})` : withUnit(size);
}

function startWhatIf(panel) {
  const { start, bounds, classes, subject, inputs, parts } = JSON.parse(panel.querySelector("script").textContent);
  const page = d3.select(panel);
  const readers = [...panel.querySelectorAll(".input")].map((row, index) => addControls(row, inputs[index]));
  const bounded = clamped([bounds[0] ?? -Infinity, bounds[1] ?? Infinity]);

  function update() {
    const values = readers.map((read) => read());
    const features = parts.map((part) => workedOut(part, values));
    const scores = start.map((score, k) => score + d3.sum(features, (feature) => feature.effects[k]));
    const free = expectedFrom(scores),
      expected = free.map(bounded),
      shown = d3.maxIndex(expected);
    const boxes = page.selectAll(".input").select("input, select").nodes();
    const warnings = values.map((value, index) => {
      if (boxes[index].validity.badInput) return "This can't be read, so it counts as missing.";
      if (inputs[index].codes.includes(String(value))) return "This is a special code for no measurement.";
      const isUnlisted = value !== OTHER_LABEL && features.some((feature) => feature.unlisted.includes(index));
      return farOutsideWarning(value, inputs[index].stops) || (isUnlisted ? UNLISTED : "");
    });
    page.selectAll(".input .warning").text((_, index) => warnings[index]);
    page.select("output").attr("data-expected", JSON.stringify(expected)).text(predictionWords(expected, classes));
    page.select(".subject").text(classes.length ? `Weight of ${classes[shown]}` : subject);
    page.select(".start").text(scoreWords(start[shown], false));
    const rows = page.selectAll(".part").data(features);
    rows.select(".quantity").text((feature) => feature.quantity);
    rows.select(".words").text((feature) => feature.words);
    rows.select(".warning").text((feature) => feature.warning);
    rows.select(".contribution").text((feature) => scoreWords(feature.effects[shown], true));
    page.select(".total").text(scoreWords(scores[shown], false));
    page.selectAll(".other-class").property("hidden", (_, k) => k === shown).select(".number").text((_, k) => scoreWords(scores[k], false));
    page.select(".all-weights").text(numberWords(d3.sum(scores, factorOf), 4));
    page.select(".chance-of").text(`Chance of ${classes[shown]}: its weight over all weights`);
    page.select(".chance").text(chanceWords(expected[shown]));
    page.select(".held").text(free[0] === expected[0] ? "" : `Held at ${withUnit(expected[0])}, which no outcome passed.`);
  }

  for (const event of ["input", "change", "keyup"]) panel.addEventListener(event, update);
  // The browser takes a field that lies under the sticky bar to be in view.
  panel.addEventListener("focusin", ({ target }) =>
    requestAnimationFrame(() => {
      const covered = panel.querySelector(".prediction").getBoundingClientRect().bottom - target.closest(".input").getBoundingClientRect().top;
      if (covered > 1) scrollBy(0, -covered);
    }),
  );
  addEventListener("pageshow", update);
  update();
}
