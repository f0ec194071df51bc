// Draws the charts at the width they have, and again whenever that changes.

const drawnWidths = new WeakMap();

function drawCharts() {
  // Widths are all read before any chart is drawn, or each chart would make the browser lay the page out again.
  for (const [box, width] of [...document.querySelectorAll(".chart")].map((box) => [box, box.clientWidth])) {
    if (width && width !== drawnWidths.get(box)) {
      const data = box.querySelector("script");
      drawnWidths.set(box, width);
      box.replaceChildren(data, ...CHARTS[box.dataset.kind](JSON.parse(data.textContent), width));
    }
  }
}

for (const heading of document.querySelectorAll("section[id] > h2")) {
  d3.select("nav").append("a").attr("href", `#${heading.parentNode.id}`).text(heading.textContent);
}
document.querySelectorAll("#what-if").forEach(startWhatIf);
drawCharts();
addEventListener("resize", drawCharts);

// Paper can't be clicked, so it gets everything that is folded away.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details:not([open])");
  folded.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});
