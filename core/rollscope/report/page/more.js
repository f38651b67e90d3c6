// A slide has no scroll bar of its own. A table shrinks to fit it, and whatever is still cut says so.

const TABLE_SIZES = [1, 0.92, 0.84, 0.76, 0.68];
const SLACK = 3;

const isCutBelow = (box) => box.scrollHeight - box.clientHeight - box.scrollTop > SLACK;
const isCutRight = (box) => box.scrollWidth - box.clientWidth - box.scrollLeft > SLACK;

// The largest size at which all of it fits; else the largest at which its columns do.
function fitTable(box) {
  const table = box.querySelector("table");
  const resize = (size) => (table.style.fontSize = size && isSlides() ? `${size}rem` : "");
  const fitting = (fits) => TABLE_SIZES.find((size) => (resize(size), fits()));
  const narrow = () => box.scrollWidth - box.clientWidth <= SLACK;
  resize(fitting(() => narrow() && box.scrollHeight - box.clientHeight <= SLACK) ?? fitting(narrow) ?? TABLE_SIZES.at(-1));
}

function markMore(box, button) {
  const [below, right] = [isCutBelow(box), isCutRight(box) && box.matches(".table")];
  button.hidden = !isSlides() || !(below || right);
  if (button.hidden) return;
  const edges = box.getBoundingClientRect();
  const rows = [...box.querySelectorAll("tbody tr")].filter((row) => row.getBoundingClientRect().bottom > edges.bottom + SLACK).length;
  const under = rows ? `${rows.toLocaleString("en")} more row${rows > 1 ? "s" : ""} ↓` : "More ↓";
  button.textContent = [below && under, right && "More columns →"].filter(Boolean).join(" · ");
  Object.assign(button.style, { left: `${edges.right}px`, top: `${edges.bottom}px` });
  button.onclick = () => box.scrollBy(below ? { top: 0.8 * box.clientHeight } : { left: 0.8 * box.clientWidth });
}

for (const box of document.querySelectorAll(".pin :is(.table, .note, .caveats, .chart-frame), .cover .lead")) {
  const button = Object.assign(document.createElement("button"), { className: "more in-slides", hidden: true });
  box.closest("section").append(button);
  box.addEventListener("scroll", () => markMore(box, button));
  const watcher = new ResizeObserver(() => requestAnimationFrame(() => {
    if (box.matches(".table")) fitTable(box);
    markMore(box, button);
  }));
  for (const watched of [box, box.closest("section"), ...box.querySelectorAll(".chart")]) watcher.observe(watched);
}
