// The what-if panel's controls: one for each source value.

// No real label is this, so it stands for any that the model doesn't list.
const OTHER_LABEL = "\u0000";
// A value is far outside what was seen once it is beyond the ends by this share of the distance between them.
const FAR = 0.5;

function farOutsideWarning(value, stops) {
  const [low, high] = [stops[0], stops.at(-1)];
  if (value instanceof Date && stops.length > 1 && (value < low * DAY || value >= (high + 1) * DAY)) {
    const [first, last] = [low, high].map((day) => d3.utcFormat("%Y-%m-%d")(new Date(day * DAY)));
    return `Outside the dates that the fit saw, which ran from about ${first} to ${last}.`;
  }
  if (typeof value !== "number" || !stops.length) return "";
  const isFar = Math.max(low - value, value - high) > FAR * (high - low) || (value < 0 && low >= 0);
  return isFar ? `Far outside what the fit saw: nearly all rows had ${numberWords(low, 6)} to ${numberWords(high, 6)}.` : "";
}

function addList(controls, { kind, options, start }) {
  const others = kind === "flag" ? [] : [[OTHER_LABEL, "any other value"]];
  const choices = [...options, ...others, [null, "missing"]];
  const list = controls.append("select").node();
  list.append(...choices.map(([label, words]) => new Option(words, words, label === start, label === start)));
  return () => {
    const [label] = choices[list.selectedIndex];
    return kind === "flag" && label !== null ? label === "true" : label;
  };
}

function addBox(controls, type, start) {
  return controls.append("input").attr("type", type).attr("placeholder", "missing").attr("value", start).node();
}

function addTextBox(controls, { key, options, start }) {
  const box = addBox(controls, "text", start);
  box.setAttribute("list", `labels-${key}`);
  const suggestions = controls.append("datalist").attr("id", `labels-${key}`).node();
  suggestions.append(...options.map(([label]) => new Option(label, label)));
  return () => box.value || null;
}

function addTimeBox(controls, { kind, start }) {
  const [type, pattern] = kind === "date" ? ["date", "%Y-%m-%d"] : ["datetime-local", "%Y-%m-%dT12:00"];
  const box = addBox(controls, type, start === null ? null : d3.utcFormat(pattern)(new Date(start * DAY)));
  return () => (box.value ? new Date(box.valueAsNumber) : null);
}

function addNumberBox(controls, { kind, stops, start }) {
  const box = addBox(controls, "number", start),
    distinct = [...new Set(stops)];
  box.step = "any";
  if (distinct.length > 1) addSlider(controls, box, distinct, kind === "whole number");
  return () => finite(box.valueAsNumber);
}

// The slider gives the stretch between each two stops the same room, so it is finest where the rows are.
function addSlider(controls, box, stops, isWhole) {
  const slider = controls.append("input").attr("type", "range").attr("max", stops.length - 1).attr("step", "any").node();
  const along = d3.scaleLinear(d3.range(stops.length), stops).clamp(true);
  const follow = () => box.value === "" || (slider.value = along.invert(box.valueAsNumber));
  function valueAt(position) {
    const piece = clamped([0, stops.length - 2])(Math.floor(position));
    const places = 1 - Math.floor(Math.log10(stops[piece + 1] - stops[piece]));
    return +along(position).toFixed(isWhole ? 0 : clamped([0, 100])(places));
  }
  slider.addEventListener("input", () => (box.value = valueAt(slider.value)));
  // The browser's own step is often too small to change a rounded value, so an arrow key goes on until it does.
  slider.addEventListener("keydown", (event) => {
    const way = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1 }[event.key];
    if (!way) return;
    event.preventDefault();
    const ahead = d3.range(1, 11).map((tenths) => valueAt(slider.valueAsNumber + (way * tenths) / 10));
    box.value = ahead.find((value) => value !== box.valueAsNumber) ?? box.value;
    box.dispatchEvent(new Event("input", { bubbles: true }));
  });
  box.addEventListener("input", follow);
  follow();
}

// Returns a function that gives the input's present value.
function addControls(row, input) {
  const controls = d3.select(row).select(".controls");
  const add = {
    flag: addList,
    label: input.is_open ? addTextBox : addList,
    date: addTimeBox,
    time: addTimeBox,
    number: addNumberBox,
    "whole number": addNumberBox,
  }[input.kind];
  const read = add(controls, input);
  // After Back, a browser would put old values into the controls without a word to the script.
  controls.selectAll("input, select").attr("autocomplete", "off").attr("aria-labelledby", row.firstElementChild.id);
  return read;
}
