// Curves under the video.

const PLOT_WIDTH = 1000;
const PLOT_HEIGHT = 100;

function numberText(value) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  const text = size >= 100 ? Math.round(value).toLocaleString("en") : size < 0.001 && size > 0
    ? value.toExponential(0) : String(Number(value.toPrecision(3)));
  return text.replace("-", "−");
}

function rangeOf(curves) {
  let low = Infinity, high = -Infinity;
  for (const values of curves.flatMap((curve) => [curve.values, ...(curve.band ?? [])])) {
    for (const value of values) {
      if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  return low > high ? [0, 0] : [low, high];
}

function points(values, stepped, steps, [low, high]) {
  const y = (value) => (high > low ? 0.94 - (0.88 * (value - low)) / (high - low) : 0.5) * PLOT_HEIGHT;
  const at = (step, value) => `${((step / steps) * PLOT_WIDTH).toFixed(2)},${y(value).toFixed(1)}`;
  return values.flatMap((value, step) =>
    value === null ? [] : stepped ? [at(step, value), at(step + 1, value)] : [at(step, value)]);
}

// One episode's curves of one kind, with their values at the cursor.
class Panel {
  constructor({ name, curves }, range, steps, parent, onScrub) {
    Object.assign(this, { name, curves, steps });
    this.node = element("div", "panel", parent);
    const header = element("header", "", this.node);
    element("span", "name", header, name);
    this.readouts = curves.map((curve) => {
      const readout = element("span", "readout", header);
      readout.style.setProperty("--colour", curve.colour);
      return readout;
    });
    const plot = element("div", "plot", this.node);
    plot.role = "img";
    plot.ariaLabel = `${name} at each step, between ${numberText(range[0])} and ${numberText(range[1])}`;
    const svg = shape("svg", { viewBox: `0 0 ${PLOT_WIDTH} ${PLOT_HEIGHT}`, preserveAspectRatio: "none" }, plot);
    for (const { values, band, colour, stepped } of curves) {
      if (band) {
        const outline = [...points(band[0], false, steps, range), ...points(band[1], false, steps, range).reverse()];
        shape("polygon", { points: outline.join(" "), fill: colour }, svg);
      }
      const line = points(values, stepped, steps, range).join(" ");
      shape("polyline", { points: line, stroke: colour, "stroke-width": curves.length > 2 ? 1 : 1.8 }, svg);
    }
    const limitText = (value) => numberText(Math.abs(value) < (range[1] - range[0]) / 500 ? 0 : value);
    element("span", "limit high", plot, limitText(range[1]));
    if (range[0] < range[1]) element("span", "limit low", plot, limitText(range[0]));
    this.cursor = element("div", "cursor", plot);
    const scrub = (event) => {
      const box = plot.getBoundingClientRect();
      onScrub(Math.round(((event.clientX - box.left) / box.width) * steps));
    };
    plot.onpointerdown = (event) => (plot.setPointerCapture(event.pointerId), scrub(event));
    plot.onpointermove = (event) => plot.hasPointerCapture(event.pointerId) && scrub(event);
  }

  show(step) {
    this.cursor.style.left = `${(100 * step) / this.steps}%`;
    this.curves.forEach(({ label, values }, index) => {
      this.readouts[index].textContent = `${label} ${numberText(values[step])}`;
    });
  }
}
