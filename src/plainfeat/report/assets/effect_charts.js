// A feature's effect over its distribution, and its steadiness.

const EFFECT_LABEL = {
  adds: `Effect on the prediction${UNIT ? ` (${UNIT})` : ""}`,
  multiplies: "Factor on the prediction",
  odds: `Factor on the ${ODDS}`,
  classes: "Factor on the class's weight",
}[SCALE];
// A curve is drawn through this many evenly spaced points, beside its knots.
const SAMPLES = 60;

const effectWords = (effect) =>
  SCALE === "adds" ? numberWords(effect, 2, { signDisplay: "exceptZero" }) : `× ${numberWords(Math.exp(effect), 2)}`;

// Factors are drawn by their logarithm, so that halving and doubling look the same size.
function effectAxis(effects, margins, count) {
  const [low, high] = d3.extent([0, ...effects]);
  const span = Math.max(high - low, LEAST_SPAN),
    room = span / 25 + (span - (high - low)) / 2;
  // A wide interval on a few rows must not flatten the rest of the chart.
  const reach = (sign) => d3.max(effects, (effect, i) => sign * effect + Math.min(margins[i], span / 2));
  const domain = [Math.min(-reach(-1), 0) - room, Math.max(reach(1), 0) + room];
  if (SCALE === "adds") {
    return {
      domain,
      ticks: roundTicks(domain, count),
      tickFormat: tickFormatFor(domain, { signDisplay: "exceptZero" }),
    };
  }
  const [least, most] = domain.map(Math.exp);
  const powers = d3.range(Math.floor(Math.log10(least)), Math.log10(most) + 1);
  const ladders = [
    ...(most / least < 5 ? [roundTicks([least, most], count)] : []),
    ...[[1, 2, 5], [1, 3], [1]].map((steps) => powers.flatMap((power) => steps.map((step) => step * 10 ** power))),
    ...[2, 4, 16].map((stride) => powers.filter((power) => power % stride === 0).map((power) => 10 ** power)),
  ].map((factors) => factors.filter((factor) => factor >= least && factor <= most));
  const usable = ladders.filter((ladder) => ladder.length > 1);
  const factors = usable.find((ladder) => ladder.length <= count + 2) ?? d3.least(usable, (ladder) => ladder.length) ?? [1];
  return { domain, ticks: factors.map(Math.log), tickFormat: (tick) => `× ${numberWords(Math.exp(tick), 6)}` };
}

// An ordered category's ticks are its levels' names, leaning where they would touch.
function valueAxis(stops, steps, areWhole, room) {
  const [low, high] = d3.extent(stops);
  if (steps.length) {
    const ticks = d3.range(1, steps.length + 1).filter((tick) => tick >= low && tick <= high);
    const leans = widest(steps) + 6 > room / ticks.length,
      texts = steps.map((step) => wrapped(step, 110).join("\n"));
    const depth = leans ? 24 + 0.75 * Math.min(widest(steps), 110) : 10 + LINE_HEIGHT * d3.max(texts, (text) => text.split("\n").length);
    return { depth, ticks, tickFormat: (tick) => texts[tick - 1], tickRotate: leans ? -50 : 0 };
  }
  if (stops.length > 2) {
    const stride = Math.ceil(((widest(stops.map(tickFormatFor(stops))) + 8) * (stops.length - 1)) / room);
    return { depth: 24, ticks: stops.filter((_, i) => i % Math.min(stride, stops.length - 1) === 0), tickFormat: tickFormatFor(stops) };
  }
  const count = room / (widest(d3.ticks(low, high, 5).map(tickFormatFor([low, high]))) + 45);
  const ticks = roundTicks([low, high], Math.max(count, 2), (tick) => !areWhole || Number.isInteger(tick));
  const tickFormat = tickFormatFor(ticks);
  const touch = ((ticks[1] - ticks[0]) / (high - low)) * room < widest(ticks.map(tickFormat)) + 4;
  return { depth: 24, ticks: touch && ticks.length > 2 ? ticks.filter((_, i) => i % 2 === 0) : ticks, tickFormat };
}

function pointsAlong(curve, { effects, margins }, [low, high]) {
  const [first, last] = [Math.max(low, curve.knots[0]), Math.min(high, curve.knots.at(-1))];
  const stops = [...d3.quantize(d3.interpolate(first, last), SAMPLES), ...curve.knots.filter((knot) => knot > first && knot < last)];
  return d3.sort(stops).map((x) => {
    const place = placeOn(curve, x);
    return { x, effect: between((slot) => effects[slot], place), margin: between((slot) => margins[slot], place) };
  });
}

CHARTS.curve = ({ curve, series, stops, bars, missing, axis, steps, legend: title }, width) => {
  const domain = d3.extent(stops);
  const lines = series.map((one) => pointsAlong(curve, one, domain));
  const absent = missing
    ? series.map(({ effects, margins }) => ({ effect: effects.at(-1), margin: margins.at(-1) }))
    : [];
  const points = [...lines.flat(), ...absent];
  const [least, most] = d3.extent([0, ...points.map((p) => p.effect)]);
  // Shading wider than the whole effect, or several on top of each other, would hide the lines.
  const isSure = (p) => p.margin <= most - least,
    isShaded = (p) => series.length === 1 && isSure(p);
  const y = effectAxis(
    points.map((p) => p.effect),
    points.map((p) => (isShaded(p) ? p.margin : 0)),
    4,
  );
  const [floor, top] = y.domain,
    tallest = d3.max(bars, (bar) => bar[2]) || 1;
  const within = clamped(y.domain);
  const interval = { y1: (p) => within(p.effect - p.margin), y2: (p) => within(p.effect + p.margin) };
  const ground = floor - (top - floor) * 0.25;
  // The last tick's label reaches past the frame by half its width, and the label of a missing value starts after it.
  const overhang = Math.max(widest([tickFormatFor(stops)(domain[1])]) / 2, 20),
    missingAt = missing ? overhang + 4 + widest([missing]) / 2 : 0;
  const [left, right] = [widest(y.ticks.map(y.tickFormat)) + 10, missing ? missingAt + widest([missing]) / 2 : overhang];
  const areWhole = bars[0][1] - bars[0][0] === 1 && !Number.isInteger(bars[0][0]);
  const { depth, ...x } = valueAxis(stops, steps, areWhole, width - left - right);
  const along = d3.scaleLinear(stops, d3.range(stops.length));
  const aside = (index) => ({ frameAnchor: "right", dx: missingAt + 7 * (index - (series.length - 1) / 2) });
  const chart = plot(width, {
    height: 192 + depth,
    marginTop: 8,
    marginLeft: left,
    marginRight: right,
    marginBottom: depth,
    x: {
      ...x,
      domain: [0, stops.length - 1],
      transform: along,
      ticks: x.ticks.map(along),
      tickFormat: (_, i) => x.tickFormat(x.ticks[i]),
      label: null,
    },
    y: { ...y, domain: [ground, top], label: null, grid: true, tickSize: 0 },
    marks: [
      Plot.rect(bars, {
        x1: "0",
        x2: "1",
        y1: () => ground,
        y2: (bar) => ground + ((floor - ground) * bar[2]) / tallest,
        fill: GREY,
        insetRight: 1,
      }),
      Plot.ruleY([0, ground], { stroke: QUIET, strokeOpacity: 0.6 }),
      lines.map((line, i) => {
        const stroke = { y: "effect", stroke: COLOURS[i], strokeWidth: 2.2, strokeDasharray: DASHES[i] };
        return [
          Plot.areaY(line, { x: (p) => (isShaded(p) ? p.x : NaN), ...interval, fill: COLOURS[i], fillOpacity: 0.18 }),
          line.every(isSure) ? null : Plot.line(line, { ...stroke, x: "x", strokeOpacity: 0.35 }),
          Plot.line(line, { ...stroke, x: (p) => (isSure(p) ? p.x : NaN) }),
        ];
      }),
      absent.map((point, i) => [
        Plot.ruleX([point], { x: null, ...interval, ...aside(i), stroke: COLOURS[i], render: atRightEdge }),
        Plot.dot([point], { y: "effect", ...aside(i), fill: COLOURS[i], r: 4 }),
      ]),
      missing
        ? Plot.text([missing], { frameAnchor: "bottom-right", textAnchor: "middle", lineAnchor: "top", dx: missingAt, dy: 9 })
        : null,
    ],
  });
  const key = (svg, i) =>
    svg
      .append("path")
      .attr("d", "M0,6H24")
      .attr("stroke", COLOURS[i])
      .attr("stroke-width", 2.2)
      .attr("stroke-dasharray", DASHES[i]);
  return [...seriesLegend(title, series, key), axisLabel(EFFECT_LABEL), chart, axisLabel(axis)];
};

const seriesLegend = (title, series, key) => (title ? [legend(series.map((one) => one.name), key, title)] : []);

// A rule with no x stands in the middle of the frame. This moves it to the frame's right edge.
function atRightEdge(index, scales, values, dimensions, context, next) {
  return next(index, scales, values, { ...dimensions, marginLeft: dimensions.width - dimensions.marginRight }, context);
}

CHARTS.levels = ({ names, series, shares, share_words: shareWords, legend: title }, width) => {
  // Long names on a phone stand above their dots, and have the whole width.
  const stacked = widest(names) > width * 0.32 && width < NARROW / 1.5,
    room = stacked ? 8 : Math.min(widest(names), width * 0.38),
    spread = 6,
    barRoom = width < 400 ? 24 : 44;
  const gap = (stacked || names.length < 7 ? 18 : 9) + spread * (series.length - 1);
  const { rows: labels, height, y, lineHeight } = labelledRows(names, stacked ? width : room, gap);
  const rows = labels.map((row) => ({ y: row.y + (stacked ? (row.text.split("\n").length * LINE_HEIGHT) / 2 - 2 : 0) }));
  const placing = stacked
    ? { dx: -room - 12, dy: 2 - gap / 2, fill: INK, stroke: PAPER, strokeWidth: 4 }
    : { textAnchor: "end", dx: -10 };
  const right = barRoom + widest(shareWords) + 22;
  const x = effectAxis(
    series.flatMap((one) => one.effects),
    series.flatMap((one) => one.margins),
    Math.max((width - room - right) / 90, 1),
  );
  const within = clamped(x.domain),
    perPixel = (x.domain[1] - x.domain[0]) / (width - room - 12 - right);
  const barStart = x.domain[1] + 14 * perPixel,
    barEnd = (share) => barStart + (barRoom * perPixel * share) / (d3.max(shares) || 1);
  const chart = plot(width, {
    height: height + 42,
    marginTop: 20,
    marginBottom: 22,
    marginLeft: room + 12,
    marginRight: right,
    x: { ...x, label: null, grid: true, tickSize: 0 },
    y,
    marks: [
      Plot.ruleX([0], { stroke: QUIET, strokeOpacity: 0.6 }),
      Plot.text(labels, { y: "y", text: "text", lineHeight, frameAnchor: "left", ...placing }),
      Plot.text(["of rows"], { frameAnchor: "top-right", textAnchor: "start", dx: 14, dy: -16, fill: QUIET }),
      Plot.ruleY(rows, { y: "y", x1: () => barStart, x2: (_, i) => barEnd(shares[i]), stroke: GREY, strokeWidth: 10 }),
      Plot.text(rows, {
        y: "y",
        x: (_, i) => barEnd(shares[i]),
        text: (_, i) => shareWords[i],
        textAnchor: "start",
        dx: 4,
        fill: QUIET,
      }),
      series.map(({ effects, margins }, k) => {
        const own = { y: "y", dy: spread * (k - (series.length - 1) / 2) };
        return [
          Plot.ruleY(rows, {
            ...own,
            x1: (_, i) => within(effects[i] - margins[i]),
            x2: (_, i) => within(effects[i] + margins[i]),
            stroke: COLOURS[k],
            strokeWidth: 1.5,
            strokeOpacity: 0.6,
          }),
          Plot.dot(rows, {
            ...own,
            x: effects,
            fill: COLOURS[k],
            symbol: SYMBOLS[k],
            r: series.length > 1 ? 3.2 : 4.5,
          }),
        ];
      }),
    ],
  });
  const key = (svg, i) =>
    svg
      .append("path")
      .attr("transform", "translate(18,6)")
      .attr("fill", COLOURS[i])
      .attr("d", d3.symbol(Plot.scale({ symbol: { domain: [0], range: [SYMBOLS[i]] } }).apply(0), 60)());
  return [...seriesLegend(title, series, key), chart, axisLabel(EFFECT_LABEL)];
};

CHARTS.steadiness = (periods, width) => {
  const within = clamped([-1, 2]),
    strengths = periods.map((period) => within(period.strength ?? 0));
  const ends = [periods[0].label, periods.at(-1).label],
    own = Math.min(width, 230);
  const label = (text, side) =>
    Plot.text([text], { frameAnchor: `bottom-${side}`, lineAnchor: "top", dy: 3, fill: QUIET, fontSize: 11 });
  return [
    plot(own, {
      height: 58,
      margin: 0,
      marginTop: 8,
      marginBottom: 16,
      marginRight: 50,
      x: { type: "band", axis: null, padding: 0.2 },
      y: { domain: d3.extent([0, 1.2, ...strengths]), axis: null },
      marks: [
        Plot.barY(strengths, {
          x: (_, i) => i,
          y: strengths,
          fill: (s) => (s > 0 ? BLUE : ORANGE),
          fillOpacity: 0.7,
          title: (_, i) => periods[i].label,
        }),
        Plot.ruleY([0], { stroke: QUIET }),
        Plot.ruleY([1], { stroke: INK, strokeDasharray: "2 2" }),
        Plot.text(["as fitted"], {
          y: () => 1,
          frameAnchor: "right",
          textAnchor: "start",
          dx: 4,
          fill: QUIET,
          fontSize: 11,
        }),
        label(ends[0], "left"),
        periods.length > 1 && widest(ends) * 2 < own - 50 ? label(ends[1], "right") : null,
      ],
    }),
  ];
};
