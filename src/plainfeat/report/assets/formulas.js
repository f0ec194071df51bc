// Row formulas, with the engine's rules. A missing value is null, and a time is a Date whose UTC fields are its wall clock.

const DAY = 864e5;
const EARTH_RADIUS_KM = 6371.0088;
const YEAR = 365.2425 * DAY;
const MILLISECONDS = { seconds: 1e3, minutes: 6e4, hours: 36e5, days: DAY, weeks: 7 * DAY, months: YEAR / 12, years: YEAR };

const strict =
  (operation) =>
  (...values) =>
    values.includes(null) ? null : operation(...values);
const finite = (number) => (Number.isFinite(number) ? number : null);
const numeric = (operation) => strict((...values) => finite(operation(...values.map(Number))));
const ofThosePresent =
  (summary) =>
  (...values) =>
    finite(summary(values.filter((value) => value !== null).map(Number)));
const eachOf = (operations, wrap) =>
  Object.fromEntries(Object.entries(operations).map(([name, operation]) => [name, wrap(operation)]));

const per = (above, below) => (below > 0 ? above / below : NaN);
// Yes and no compare with numbers as 1 and 0.
const comparable = (value) => (typeof value === "boolean" ? Number(value) : value);
const comparison = (test) => strict((a, b) => test(comparable(a), comparable(b)));

function direction(x1, y1, x2, y2) {
  const angle = Math.atan((y2 - y1) / (x2 - x1));
  return angle === -Math.PI / 2 ? Math.PI / 2 : angle;
}

function angleBetween(...ends) {
  const apart = Math.abs(direction(...ends.slice(0, 4)) - direction(...ends.slice(4)));
  return Math.min(apart, Math.PI - apart);
}

function greatCircle(...degrees) {
  const [lat1, lon1, lat2, lon2] = degrees.map((angle) => (angle * Math.PI) / 180);
  const haversine = Math.sin((lat2 - lat1) / 2) ** 2 + Math.cos(lat1) * Math.cos(lat2) * Math.sin((lon2 - lon1) / 2) ** 2;
  return 2 * EARTH_RADIUS_KM * Math.asin(Math.sqrt(clamped([0, 1])(haversine)));
}

const timePart = (pattern) => (time) => Number(d3.utcFormat(pattern)(time));
const paired = (value, group) => ({ value: value === null ? null : Number(value), group });

const OPERATIONS = {
  ...eachOf(
    {
      add: (a, b) => a + b,
      mul: (a, b) => a * b,
      truediv: (a, b) => a / b,
      neg: (a) => -a,
      per,
      relative_to: per,
      at_least: Math.max,
      at_most: Math.min,
      line_direction: direction,
      line_length: (x1, y1, x2, y2) => Math.hypot(x2 - x1, y2 - y1),
      angle_between: angleBetween,
      great_circle: greatCircle,
      ...Object.fromEntries(
        "pow abs log exp sqrt floor sin cos tan asin acos atan atan2".split(" ").map((name) => [name, Math[name]]),
      ),
    },
    numeric,
  ),
  ...eachOf({ highest: d3.max, lowest: d3.min, average: d3.mean }, ofThosePresent),
  ...eachOf(
    {
      eq: (a, b) => a === b,
      ne: (a, b) => a !== b,
      lt: (a, b) => a < b,
      le: (a, b) => a <= b,
      gt: (a, b) => a > b,
      ge: (a, b) => a >= b,
    },
    comparison,
  ),
  ...eachOf(
    {
      sub: (a, b) => finite((a - b) / (a.getTime ? DAY : 1)),
      time_since: (end, start, unit) => (end - start) / MILLISECONDS[unit],
      hour: timePart("%H"),
      weekday: timePart("%u"),
      day: timePart("%d"),
      day_of_year: timePart("%j"),
      week: timePart("%V"),
      month: timePart("%m"),
      quarter: timePart("%q"),
      year: timePart("%Y"),
      weekday_name: d3.utcFormat("%A"),
      month_name: d3.utcFormat("%B"),
      invert: (condition) => !condition,
      is_in: (value, ...choices) => choices.map(comparable).includes(comparable(value)),
      bands: (value, edges, names) => names[d3.bisectRight(edges, value)],
      together_with: (first, second) => `${first} & ${second}`,
      position_in: (value, ...levels) => levels.map(String).indexOf(String(value)) + 1 || null,
    },
    strict,
  ),
  and: (a, b) => (a === false || b === false ? false : a && b),
  or: (a, b) => (a === true || b === true ? true : a === null ? null : b),
  is_null: (value) => value === null,
  is_not_null: (value) => value !== null,
  fill_null: (value, other) => value ?? other,
  when: (condition, then, otherwise) => (condition === null ? null : condition ? then : otherwise),
  look_up: (key, table, otherwise) => (key === null ? null : Object.hasOwn(table, key) ? table[key] : otherwise),
  for_each: paired,
  scaled_for_each: paired,
};

function valueOfFormula(formula, inputs) {
  if ("value" in formula) return formula.value;
  if ("input" in formula) return formula.codes.includes(String(inputs[formula.input])) ? null : inputs[formula.input];
  return OPERATIONS[formula.operation](...formula.operands.map((operand) => valueOfFormula(operand, inputs)));
}

const inputsOf = (formula) => ("input" in formula ? [formula.input] : (formula.operands ?? []).flatMap(inputsOf));

// The inputs that make a key which a table of the formula doesn't list.
function unlistedInputs({ operation, operands = [] }, inputs) {
  const key = operation === "look_up" || operation === "position_in" ? valueOfFormula(operands[0], inputs) : null;
  if (key === null) return operands.flatMap((operand) => unlistedInputs(operand, inputs));
  const [, ...settings] = operands.map((operand) => operand.value);
  const listed = operation === "look_up" ? Object.keys(settings[0]) : settings.map(String);
  if (listed.includes(String(key))) return [];
  // A small area that isn't listed takes the value of a larger one, which is still that place's own.
  const wider = operation === "look_up" && operands[2].operation === "look_up";
  return wider ? unlistedInputs(operands[2], inputs) : inputsOf(operands[0]);
}
