// Charts of the whole model: scores, the timeline, the candidates, calibration.

CHARTS.interval = ({ scores, position }, width) => {
  const own = scores[position],
    colour = position ? QUIET : BLUE;
  if (own.value === null) return [];
  return [
    plot(width, {
      height: 22,
      margin: 8,
      x: { domain: d3.extent(scores.flatMap((score) => [score.value, score.low, score.high])), axis: null },
      marks: [
        Plot.frame({ anchor: "top", stroke: "var(--rule)", dy: 3 }),
        Plot.ruleY(own.low === null ? [] : [own], {
          y: null,
          x1: "low",
          x2: "high",
          stroke: colour,
          strokeWidth: 6,
          strokeOpacity: 0.35,
          strokeLinecap: "round",
        }),
        Plot.dot([own], { x: "value", fill: colour, r: 5 }),
      ],
    }),
  ];
};

CHARTS.forecast = ({ has_dates: hasDates, past, ahead }, width) => {
  const x = ([start]) => (hasDates ? new Date(start) : start),
    y = (point) => point[1];
  const banded = ahead.filter((point) => point.length > 2),
    band = { x, y1: (point) => point[2], y2: (point) => point[3] };
  return [
    plot(width, {
      height: 170,
      marginLeft: 56,
      x: { type: hasDates ? "utc" : "linear", label: null, ticks: Math.floor(width / 90) },
      y: { label: null, zero: true, grid: true, nice: true, ticks: 4 },
      marks: [
        // An area needs two points.
        banded.length > 1
          ? Plot.areaY(banded, { ...band, fill: BLUE, fillOpacity: 0.2 })
          : Plot.ruleX(banded, { ...band, stroke: BLUE, strokeOpacity: 0.2, strokeWidth: 10 }),
        Plot.line(past, { x, y, stroke: QUIET }),
        Plot.line(ahead, { x, y, stroke: BLUE, strokeWidth: 2 }),
        Plot.dot(ahead, { x, y, fill: BLUE, r: 2.5 }),
      ],
    }),
  ];
};

CHARTS.backtest = ({ metric, periods }, width) => {
  const [own, naive] = [1, 2].map((place) => periods.map((period, i) => ({ ...period[place], x: i + 1 })));
  const chart = plot(Math.min(width, 640), {
    height: 170,
    marginLeft: 56,
    marginTop: 24,
    x: { label: null, inset: 40, ticks: own.map(({ x }) => x), tickFormat: (x) => (width > 90 * periods.length ? periods[x - 1][0].split(" to ")[0] : `${x}`) },
    y: { label: metric, labelArrow: "none", grid: true, nice: true, ticks: 4 },
    marks: [
      Plot.line(naive, { x: "x", y: "value", stroke: QUIET, strokeDasharray: "4 4", marker: "dot" }),
      Plot.ruleX(own, { x: "x", y1: "low", y2: "high", stroke: BLUE, strokeWidth: 6, strokeOpacity: 0.35 }),
      Plot.line(own, { x: "x", y: "value", stroke: BLUE, strokeWidth: 2, marker: "circle" }),
    ],
  });
  return [legend(["This method", "The naive answer"], swatches([BLUE, QUIET]), "Score of"), chart];
};

const ROLE_COLOURS = {
  window: BLUE,
  "repeating periods in this span": "#009e73",
  "first records": "#cc79a7",
  "latest records": "#9ccbe8",
  "value at the time": INK,
  outcome: ORANGE,
  "wait for the outcome": "#f3cdb0",
};

CHARTS.timeline = ({ labels, ticks, now, bars }, width) => {
  // On a phone each label stands above its bar, and the ticks' words lean.
  const stacked = width < NARROW,
    room = stacked ? width : Math.min(widest(labels), width * 0.48);
  const { rows, height, y, lineHeight } = labelledRows(labels, room, stacked ? 28 : 12);
  // A leaning tick reaches to the left of its place, the first ones past the axis.
  const overhang = d3.max(ticks, (tick, place) => widest([tick]) * 0.62 + 10 - (place * width) / 2 / ticks.length);
  const [left, right] = stacked ? [Math.max(60, overhang), 26] : [room + 44, 40];
  const tickRoom = (width - left - right) / Math.max(ticks.length - 1, 1) - 4;
  const leans = widest(ticks.flatMap((tick) => tick.split(" "))) > tickRoom;
  const tickLines = ticks.map((tick) => (leans ? [tick] : wrapped(tick, Math.min(tickRoom, 76))));
  const bottom = 14 + (leans ? widest(ticks) * 0.8 : LINE_HEIGHT * d3.max(tickLines, (lines) => lines.length));
  const barY = ({ row }) => rows[row].y + (stacked ? (rows[row].text.split("\n").length * LINE_HEIGHT) / 2 + 2 : 0);
  // The first records lie at the start, and must not hide the latest ones that they are compared with.
  const barEnd = (bar) => (bar.role === "first records" ? bar.start + 0.5 : bar.end);
  const colour = (bar) => ROLE_COLOURS[bar.role],
    roles = [...new Set(bars.map((bar) => bar.role))];
  const chart = plot(width, {
    height: height + bottom,
    marginTop: 0,
    marginBottom: bottom,
    marginLeft: left,
    marginRight: right,
    x: {
      domain: [0, ticks.length - 1],
      ticks: d3.range(ticks.length),
      tickFormat: (tick) => tickLines[tick].join("\n"),
      tickRotate: leans ? -52 : 0,
      grid: true,
      label: null,
    },
    y,
    color: { type: "identity" },
    marks: [
      Plot.ruleX([now], { stroke: INK, strokeWidth: 1.5 }),
      Plot.ruleY(
        bars.filter((bar) => bar.start < bar.end),
        { y: barY, x1: "start", x2: barEnd, stroke: colour, strokeWidth: 11, insetLeft: 1, insetRight: 1 },
      ),
      Plot.dot(
        bars.filter((bar) => bar.start === bar.end),
        { y: barY, x: "start", fill: colour, r: 5 },
      ),
      Plot.text(rows, {
        y: "y",
        text: "text",
        lineHeight,
        frameAnchor: "left",
        dx: -left,
        dy: stacked ? -8 : 0,
        fill: INK,
        stroke: PAPER,
        strokeWidth: 5,
      }),
    ],
  });
  return [legend(roles, swatches(roles.map((role) => ROLE_COLOURS[role])), "What a bar stands for"), chart];
};

CHARTS.tree = ({ leaves, forks }, width) => {
  const branchRoom = Math.min(width * 0.2, 170),
    labelStart = 34;
  const { rows, height, y, lineHeight } = labelledRows(
    leaves.map((leaf) => leaf.sentence),
    width - branchRoom - labelStart,
    5,
  );
  const nodes = rows.map((row) => ({ x: 0, y: row.y })),
    branches = [];
  for (const [first, second, distance] of forks) {
    const fork = { x: distance, y: (nodes[first].y + nodes[second].y) / 2 };
    branches.push(
      ...[first, second].map((child) => ({ x1: nodes[child].x, y1: nodes[child].y, x2: fork.x, y2: fork.y })),
    );
    nodes.push(fork);
  }
  const labels = (kept) => {
    const own = {
      filter: (_, i) => leaves[i].kept === kept,
      y: "y",
      frameAnchor: "right",
      fontWeight: kept ? "bold" : "normal",
      fill: kept ? INK : QUIET,
    };
    return [
      Plot.text(rows, { ...own, text: (_, i) => `${i + 1}`, dx: labelStart - 8 }),
      Plot.text(rows, { ...own, text: "text", lineHeight, textAnchor: "start", dx: labelStart }),
    ];
  };
  return [
    plot(width, {
      height,
      margin: 0,
      marginLeft: 2,
      marginRight: width - branchRoom,
      x: { domain: [d3.max(nodes, (node) => node.x) || 1, 0], axis: null },
      y,
      marks: [
        Plot.link(branches, { x1: "x1", y1: "y1", x2: "x2", y2: "y2", curve: "step-after", stroke: QUIET }),
        Plot.dot(rows, { filter: (_, i) => leaves[i].kept, x: () => 0, y: "y", fill: ORANGE, r: 4.5 }),
        labels(true),
        labels(false),
      ],
    }),
  ];
};

CHARTS.correlations = ({ kept, correlations }, width) => {
  const margin = 26,
    places = d3.range(kept.length),
    cell = Math.min((width - margin) / kept.length, Math.max(18, Math.min(36, 400 / kept.length)));
  const cells = correlations.flatMap((row, y) => row.map((overlap, x) => ({ x, y, overlap })));
  const numbered = cell >= 18 ? places : places.filter((place) => (place + 1) % 5 === 0);
  const side = { domain: places, padding: 0.05, round: false };
  const axis = {
    ticks: numbered,
    tickFormat: (place) => `${place + 1}`,
    tickSize: 0,
    label: null,
    fontSize: 10,
    fontWeight: "normal",
  };
  const size = margin + cell * kept.length,
    shade = d3.interpolateBlues;
  const chart = plot(size, {
    height: size,
    margin: 0,
    marginLeft: margin,
    marginTop: margin,
    x: side,
    y: side,
    color: { type: "linear", domain: [0, 1], interpolate: shade },
    marks: [
      Plot.axisX({ ...axis, anchor: "top" }),
      Plot.axisY(axis),
      Plot.cell(cells, {
        x: "x",
        y: "y",
        fill: "overlap",
        title: ({ x, y, overlap }) => `${y + 1} and ${x + 1}: ${overlap.toFixed(2)}`,
      }),
      Plot.dot(
        places.filter((place) => kept[place]),
        {
          x: (place) => place,
          y: (place) => place,
          fill: ORANGE,
          stroke: "#fff",
          strokeWidth: 1.2,
          r: Math.min(cell / 2.8, 5),
        },
      ),
    ],
  });
  const steps = [0, 0.25, 0.5, 0.75, 1];
  return [legend(steps.map(String), swatches(steps.map(shade)), "Overlap"), chart];
};

CHARTS.path = ({ values, metric }, width) => {
  const points = values.map((value, count) => ({ count, value })).filter((point) => point.value !== null);
  const [low, high] = d3.extent(points, (point) => point.value),
    room = (high - low || 1) / 12;
  const domain = [low - room, high + room],
    ticks = d3.ticks(...domain, 5);
  return [
    plot(width, {
      height: 280,
      marginTop: 26,
      marginBottom: 40,
      marginLeft: widest(ticks.map(tickFormatFor(ticks))) + 12,
      x: {
        label: "Number of features",
        labelAnchor: "center",
        labelArrow: "none",
        ticks: d3.ticks(0, values.length - 1, Math.min(values.length - 1, 10)),
        tickFormat: "d",
        inset: 8,
      },
      y: {
        domain,
        ticks,
        label: metric,
        labelArrow: "none",
        grid: true,
        tickSize: 0,
        tickFormat: tickFormatFor(ticks),
      },
      marks: [Plot.line(points, { x: "count", y: "value", stroke: BLUE, strokeWidth: 2, marker: "circle" })],
    }),
  ];
};

CHARTS.calibration = (points, width) => {
  const isChance = SCALE === "odds" || SCALE === "classes",
    unit = UNIT ? ` (${UNIT})` : "";
  const scale = d3.scaleLinear(d3.extent(points.flatMap((point) => [point.predicted, point.actual])), [0, 1]).nice(4);
  const [domain, ticks] = [scale.domain(), scale.ticks(4)];
  const tickFormat = tickFormatFor(ticks, isChance ? { style: "percent" } : {});
  const stride = Math.ceil((ticks.length * (widest(ticks.map(tickFormat)) + 12)) / width);
  const axis = { domain, ticks, tickFormat, labelArrow: "none", grid: true, tickSize: 0 };
  return [
    plot(width, {
      height: 280,
      marginTop: 26,
      marginBottom: 40,
      marginRight: 28,
      marginLeft: widest(ticks.map(tickFormat)) + 12,
      x: {
        ...axis,
        ticks: ticks.filter((_, i) => i % stride === 0),
        label: isChance ? "Chance given" : `Predicted${unit}`,
        labelAnchor: "center",
      },
      y: { ...axis, label: isChance ? "How often it came true" : `Actual${unit}` },
      marks: [
        Plot.line(domain, { x: domain, y: domain, stroke: QUIET, strokeDasharray: "4 4" }),
        Plot.dot(points, { x: "predicted", y: "actual", fill: BLUE, r: 4.5 }),
      ],
    }),
  ];
};
