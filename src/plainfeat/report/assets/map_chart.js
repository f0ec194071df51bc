// A feature's effect from place to place. The squares are the only map: they show where the rows are.

const MAP_SHADES = [-1, -0.5, 0, 0.5, 1];
const TALLEST_MAP = 440;

CHARTS.map = ({ east, north, origin, step, squares }, width) => {
  const cells = squares.map(([x, y, side, effect]) => ({
    x1: origin[0] + step * x,
    x2: origin[0] + step * (x + side),
    y1: origin[1] + step * y,
    y2: origin[1] + step * (y + side),
    effect,
    side,
  }));
  const [xs, ys] = ["x", "y"].map((axis) => d3.extent(cells.flatMap((cell) => [cell[`${axis}1`], cell[`${axis}2`]])));
  // A degree of longitude is shorter away from the equator.
  const areDegrees = d3.max(ys, Math.abs) < 90 && d3.max(xs, Math.abs) <= 360;
  const shape = (ys[1] - ys[0]) / ((xs[1] - xs[0]) * (areDegrees ? Math.cos((d3.mean(ys) * Math.PI) / 180) : 1));
  const yTicks = roundTicks(ys, 4),
    left = widest(yTicks.map(tickFormatFor(yTicks))) + 12;
  const across = Math.min(width - left - 20, TALLEST_MAP / shape),
    xTicks = roundTicks(xs, across / 110);
  // A few extreme squares must not wash out the rest.
  const reach = d3.quantile(cells, 0.95, (cell) => Math.abs(cell.effect)) || 1;
  const shade = d3.scaleDiverging([-reach, 0, reach], (place) => d3.interpolateRdYlBu(1 - place)).clamp(true);
  const chart = plot(across + left + 20, {
    height: across * shape + 66,
    marginTop: 26,
    marginBottom: 40,
    marginLeft: left,
    marginRight: 20,
    x: { domain: xs, ticks: xTicks, tickFormat: tickFormatFor(xTicks), label: east, labelAnchor: "center", labelArrow: "none" },
    y: { domain: ys, ticks: yTicks, tickFormat: tickFormatFor(yTicks), label: north, labelArrow: "none" },
    color: { type: "identity" },
    marks: [
      Plot.frame({ stroke: GREY }),
      Plot.rect(cells, {
        ...{ x1: "x1", x2: "x2", y1: "y1", y2: "y2" },
        fill: (cell) => shade(cell.effect),
        // The larger a square, the sparser its rows.
        fillOpacity: (cell) => cell.side ** -0.5,
        title: (cell) => effectWords(cell.effect),
      }),
    ],
  });
  const effects = MAP_SHADES.map((part) => part * reach);
  return [legend(effects.map(effectWords), swatches(effects.map(shade)), EFFECT_LABEL), chart];
};
