// What all charts share: colours, wording of numbers, and rows with wrapped labels.

// The Okabe and Ito colours, which colour-blind readers can tell apart. Dashes and symbols repeat the distinction.
const COLOURS = ["var(--accent)", "var(--orange)", "#009e73", "#cc79a7", "#e69f00", "var(--ink)"];
const DASHES = [null, "7 3", "2 3", "9 3 2 3", "12 4", "4 4"];
const SYMBOLS = ["circle", "square", "triangle", "diamond", "cross", "star"];
const [BLUE, ORANGE] = COLOURS;
const INK = "var(--ink)",
  QUIET = "var(--quiet)",
  GREY = "var(--grey)",
  PAPER = "var(--paper)";
const FONT_SIZE = 12,
  LINE_HEIGHT = 14;
const NARROW = 600;

const { scale: SCALE, unit: UNIT, odds: ODDS, span: LEAST_SPAN } = document.getElementById("question")?.dataset ?? {};
const CHARTS = {};

function plot(width, options) {
  return Plot.plot({ width, style: { fontSize: `${FONT_SIZE}px`, fontFamily: "inherit" }, ...options });
}

function numberWords(value, digits = 3, options = {}) {
  const size = Math.abs(value);
  const notation = size >= 1e15 || (size && size < 1e-6) ? "scientific" : "standard";
  return value.toLocaleString("en-US", { maximumSignificantDigits: size >= 1e15 ? Math.min(digits, 4) : digits, notation, ...options }).replace("-", "−");
}

// One style for all of an axis's ticks. Four digits are often a year, which takes no separator.
function tickFormatFor(ticks, options = {}) {
  const size = d3.max(ticks, Math.abs);
  return (tick) =>
    numberWords(tick, 8, {
      useGrouping: size >= 1e4,
      ...(size >= 1e6 && size < 1e15 && { notation: "compact" }),
      ...options,
    });
}

// About `count` round values, and always enough to show the scale.
function roundTicks([low, high], count, isAllowed = () => true) {
  const choices = [1, 1.5, 2, 3, 5].map((more) => d3.ticks(low, high, Math.max(count, 1) * more).filter(isAllowed));
  return choices.find((ticks) => ticks.length > 1) ?? choices.at(-1);
}

const chanceWords = (chance) =>
  chance < 1e-4
    ? "under 0.01%"
    : chance > 0.9995
      ? "over 99.9%"
      : `${numberWords(100 * chance, chance < 0.1 ? 2 : 3)}%`;
const withUnit = (words) => (UNIT ? `${words} ${UNIT}` : words);

const clamped =
  ([low, high]) =>
  (value) =>
    Math.min(Math.max(value, low), high);

const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text) {
  ruler.font = `bold ${FONT_SIZE}px ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

const widest = (texts) => Math.ceil(d3.max(texts, textWidth) ?? 0);

function wrapped(text, room) {
  const lines = [""];
  const pieces = text.split(/(?<= )/).flatMap((word) => (textWidth(word.trimEnd()) > room ? [...word] : [word]));
  for (const piece of pieces) {
    if (lines.at(-1) && textWidth(lines.at(-1) + piece.trimEnd()) > room) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return lines.map((line) => line.trimEnd());
}

// Rows as tall as their labels need, so that no label is ever cut short. `y` is a row's middle, in pixels.
function labelledRows(labels, room, gap) {
  let height = 0;
  const rows = labels.map((label) => {
    const lines = wrapped(label, room);
    const own = lines.length * LINE_HEIGHT + gap;
    height += own;
    return { text: lines.join("\n"), y: height - own / 2 };
  });
  return { rows, height, y: { domain: [height, 0], axis: null }, lineHeight: LINE_HEIGHT / FONT_SIZE };
}

// `drawKey` gets a small SVG to draw each entry's key in.
function legend(names, drawKey, title) {
  const box = d3.create("div").attr("class", "legend");
  if (title) box.append("b").text(`${title}:`);
  names.forEach((name, index) => {
    const entry = box.append("span");
    drawKey(entry.append("svg").attr("width", 24).attr("height", 12), index);
    entry.append("span").text(name);
  });
  return box.node();
}

const swatches = (colours) => (svg, index) =>
  svg.append("rect").attr("x", 10).attr("width", 14).attr("height", 12).attr("fill", colours[index]).attr("stroke", GREY);

// Outside the SVG, so that a long label wraps.
const axisLabel = (text) => d3.create("div").attr("class", "axis-label").text(text).node();

// The same rule as the model's: straight pieces between knots, flat past the ends unless the curve extends.
function placeOn({ knots, extends: goesOn }, value) {
  const slot = d3.bisectRight(knots, value, 1, knots.length - 1) - 1;
  const fraction = (value - knots[slot]) / (knots[slot + 1] - knots[slot]);
  return { slot, fraction: goesOn ? fraction : Math.min(Math.max(fraction, 0), 1) };
}

const between = (heightAt, { slot, fraction }) =>
  heightAt(slot) + (fraction && fraction * (heightAt(slot + 1) - heightAt(slot)));
