// Curves under the video.

const PLOT_WIDTH = 1000;
const PLOT_HEIGHT = 100;
// They differ in lightness as well as hue, and from the colours that series have.
const LANE_COLOURS = ["#5b4a9e", "#e3cf57", "#98a2b3", "#d3c4f5", "#8a6d3b", "#9fe0d3"];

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

// A rare bonus of 100 would flatten terms of 0.1, so in a stack it runs off the plot. Reward shows its size.
function rangeOfStack(curves) {
  const sizes = curves.flatMap((curve) => curve.band[1].map(Math.abs)).sort((a, b) => a - b);
  const most = 2 * sizes[Math.floor(0.98 * (sizes.length - 1))] || Infinity;
  const [low, high] = rangeOf(curves);
  return [Math.max(low, -most), Math.min(high, most)];
}

function points(values, stepped, steps, [low, high]) {
  const y = (value) => (high > low ? 0.94 - (0.88 * (value - low)) / (high - low) : 0.5) * PLOT_HEIGHT;
  const at = (step, value) => `${((step / steps) * PLOT_WIDTH).toFixed(2)},${y(value).toFixed(1)}`;
  return values.flatMap((value, step) =>
    value === null ? [] : stepped ? [at(step, value), at(step + 1, value)] : [at(step, value)]);
}

// Gives each stacked curve its band: gains pile up from zero, and losses hang from it.
function stackUp(curves) {
  const [gains, losses] = [[], []];
  for (const curve of curves.filter((curve) => curve.stacked)) {
    curve.band = [[], []];
    curve.values.forEach((value, step) => {
      const pile = value < 0 ? losses : gains;
      curve.band[0].push((pile[step] ??= 0));
      curve.band[1].push((pile[step] += value));
    });
  }
}

function drawLines(curves, range, steps, svg, plot) {
  const crowded = curves.filter((curve) => !curve.dashed).length > 2;
  for (const { values, band, colour, stepped, dashed, stacked } of curves) {
    if (band) {
      const [lower, upper] = band.map((edge) => points(edge, stacked, steps, range));
      shape("polygon", { points: [...lower, ...upper.reverse()].join(" "), fill: colour }, svg);
    }
    if (stacked) continue;
    shape("polyline", {
      points: points(values, stepped, steps, range).join(" "),
      stroke: colour,
      "stroke-width": crowded || dashed ? 1.1 : 1.8,
      "stroke-dasharray": dashed ? "4 3" : "none",
    }, svg);
  }
  const limitText = (value) => numberText(Math.abs(value) < (range[1] - range[0]) / 500 ? 0 : value);
  element("span", "limit high", plot, limitText(range[1]));
  if (range[0] < range[1]) element("span", "limit low", plot, limitText(range[0]));
}

// A strip for each curve, with one rectangle for each stretch of one category.
function drawLanes(curves, steps, svg, plot) {
  const height = PLOT_HEIGHT / curves.length;
  plot.style.minHeight = `${curves.length * 0.95}em`;
  const labels = element("div", "lanes", plot);
  curves.forEach(({ label, values }, lane) => {
    element("span", "", labels, label.replace(/:$/, ""));
    for (let start = 0, end = 1; start < values.length; start = end++) {
      while (end < values.length && values[end] === values[start]) end++;
      if (values[start] === null) continue;
      shape("rect", {
        x: (start / steps) * PLOT_WIDTH,
        width: ((end - start) / steps) * PLOT_WIDTH,
        y: (lane + 0.06) * height,
        height: 0.88 * height,
        fill: laneColour(values[start]),
      }, svg);
    }
  });
}

function laneColour(value) {
  return LANE_COLOURS[value % LANE_COLOURS.length] ?? "transparent";
}

// One episode's curves of one kind, with their values at the cursor.
class Panel {
  constructor({ name, curves }, marks, range, steps, parent, onScrub) {
    Object.assign(this, { name, curves, steps });
    this.node = element("div", "panel", parent);
    this.node.classList.toggle("stack", curves.some((curve) => curve.stacked));
    const header = element("header", "", this.node);
    element("span", "name", header, name);
    this.readouts = curves.map((curve) => {
      const readout = element("span", "readout", header);
      readout.style.setProperty("--colour", curve.colour);
      readout.title = curve.label;
      // Room for any value, so that the header does not wrap and unwrap as the film plays.
      readout.style.minWidth = `${curve.label.length + (curve.lane ? 2 : 7)}ch`;
      return readout;
    });
    const plot = element("div", "plot", this.node);
    plot.role = "img";
    plot.ariaLabel = `${name} at each step, between ${numberText(range[0])} and ${numberText(range[1])}`;
    const svg = shape("svg", { viewBox: `0 0 ${PLOT_WIDTH} ${PLOT_HEIGHT}`, preserveAspectRatio: "none" }, plot);
    if (curves.every((curve) => curve.lane)) drawLanes(curves, steps, svg, plot);
    else drawLines(curves, range, steps, svg, plot);
    for (const { step } of marks) element("div", "marked", plot).style.left = `${(100 * step) / steps}%`;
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
    this.curves.forEach(({ label, values, lane }, index) => {
      if (lane) this.readouts[index].style.setProperty("--colour", laneColour(values[step] ?? NaN));
      this.readouts[index].textContent = `${label} ${numberText(values[step])}`;
    });
  }
}
