"""Reading and working a report in a browser."""

import json

WIDE, PHONE = 1100, 360
LAYOUT_FAULTS = """
const page = document.documentElement;
const faults = page.scrollWidth > page.clientWidth ? ["the page scrolls sideways"] : [];
for (const chart of document.querySelectorAll(".chart")) {
  const drawn = [...chart.querySelectorAll("svg, div")].map((part) => part.outerHTML).join();
  if (!chart.querySelector("svg") || /NaN|undefined/.test(drawn)) faults.push(chart.dataset.kind);
}
for (const text of document.querySelectorAll(".chart text")) {
  const box = text.getBoundingClientRect();
  if (box.left < 0 || box.right > page.clientWidth) faults.push(text.textContent);
}
const axes = ":is([data-kind=curve], [data-kind=levels], [data-kind=map]) [aria-label$='tick label']";
for (const axis of document.querySelectorAll(axes)) {
  const boxes = [...axis.children].map((tick) => tick.getBoundingClientRect());
  const isLevel = axis.ariaLabel.startsWith("x") && !axis.innerHTML.includes("rotate");
  if (boxes.length < 2) faults.push(`one tick: ${axis.textContent}`);
  const touch = boxes.some((box, i) => i && box.left < boxes[i - 1].right);
  if (isLevel && touch) faults.push(`ticks touch: ${axis.textContent}`);
}
for (const chart of document.querySelectorAll("[data-kind=curve]")) {
  const [tick, label] = ["x-axis tick label", "text"].map((name) => chart.querySelector(`[aria-label='${name}']`));
  if (label && label.getBoundingClientRect().left < tick.getBoundingClientRect().right) faults.push(label.textContent);
}
return faults;
"""
_ENTER = """
for (const [label, value] of Object.entries(arguments[0])) {
  const row = [...document.querySelectorAll(".input")].find((row) => row.firstElementChild.textContent === label);
  const control = row.querySelector("select, input");
  if (control.options) {
    const place = (words) => [...control.options].findIndex((option) => option.text === words);
    control.selectedIndex = place(value ?? "missing") < 0 ? place("any other value") : place(value ?? "missing");
  } else control.value = value ?? "";
  control.dispatchEvent(new Event("input", { bubbles: true }));
}
"""


def texts(page, selector: str) -> list[str]:
    return page.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)", selector
    )


def panel_prediction(page) -> list[float]:
    return json.loads(page.find_element("css selector", "output").get_attribute("data-expected"))


def enter(page, values: dict) -> None:
    """Puts each value into the what-if panel's input of that label."""
    page.execute_script(_ENTER, {label: _typed(value) for label, value in values.items()})


def _typed(value) -> str | None:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return {None: None, "missing": '"missing"'}.get(value, str(value))
