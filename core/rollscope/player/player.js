// The episode player. It owns the one cursor, so playing and seeking never talk to the server.
// User text only ever goes in through textContent.

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 8];
const PANELS_AT_FIRST = 3;
const STEPS_PER_SECOND_WITHOUT_FILM = 30;
const HOLD_AT_END_MS = 900;
const PLOT_WIDTH = 1000;
const PLOT_HEIGHT = 100;
const ICONS = {
  play: "M8 5v14l11-7z",
  pause: "M6 5h4v14H6zM14 5h4v14h-4z",
  back: "M6 6h2v12H6zM18 6v12l-9-6z",
  forward: "M16 6h2v12h-2zM6 6v12l9-6z",
  full: "M5 5h5v2H7v3H5zM14 5h5v5h-2V7h-3zM5 14h2v3h3v2H5zM17 14h2v5h-5v-2h3z",
};

// Kept from one episode to the next.
const preferences = { speed: 1, shown: new Map() };

function element(tag, className, parent, text) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  if (text !== undefined) node.textContent = text;
  parent.append(node);
  return node;
}

function shape(tag, attributes, parent) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  parent.append(node);
  return node;
}

function iconButton(parent, icon, label, action) {
  const button = element("button", `icon ${icon}`, parent);
  button.title = button.ariaLabel = label;
  button.onclick = action;
  shape("path", { d: ICONS[icon] }, shape("svg", { viewBox: "0 0 24 24" }, button));
  return button;
}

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

// One episode's video. Frame t shows step t.
class Screen {
  constructor(track, parent, onReady) {
    this.steps = track.steps;
    this.fps = null;
    const figure = element("figure", "screen", parent);
    const caption = element("figcaption", "", figure);
    element("strong", "", caption, track.title).title = track.title;
    element("span", "", caption, track.subtitle);
    this.stage = element("div", "stage", figure);
    this.message = element("p", "message", this.stage, track.film ? "Filming this episode…" : "No film");
    this.pending = Boolean(track.film);
    this.message.classList.toggle("waiting", this.pending);
    if (track.film) this.load(track.film).catch((error) => this.fail(error.message)).finally(onReady);
  }

  async load(address) {
    let film = {};
    // The server answers when the film is made, or now and then to keep the connection alive.
    while (!film.fps && !this.closed) {
      film = await (await fetch(`${address}.json`)).json();
      if (film.error) throw new Error(film.error);
    }
    if (this.closed) return;
    this.video = element("video", "", this.stage);
    Object.assign(this.video, { muted: true, playsInline: true, preload: "auto", src: `${address}.mp4` });
    await new Promise((resolve, reject) => {
      this.video.onloadeddata = resolve;
      this.video.onerror = () => reject(new Error("This browser cannot play H.264 video."));
    });
    this.video.classList.toggle("pixels", this.video.videoWidth < 256);
    this.message.remove();
    [this.fps, this.pending] = [film.fps, false];
  }

  fail(reason) {
    this.pending = false;
    this.video?.remove();
    this.message.className = "message";
    this.message.textContent = `No film, but the scores stand. ${reason}`;
  }

  get step() {
    return this.video.ended ? this.steps : Math.floor(this.video.currentTime * this.fps);
  }

  hold(step) {
    if (!this.fps) return;
    this.video.pause();
    this.video.currentTime = (Math.min(step, this.steps) + 0.5) / this.fps;
  }

  follow(step, stepsPerSecond) {
    if (!this.fps || this.video.seeking) return;
    if (step >= this.steps) {
      if (this.step < this.steps || !this.video.paused) this.hold(step);
      return;
    }
    const rate = Math.min(16, Math.max(0.0625, stepsPerSecond / this.fps));
    if (this.video.playbackRate !== rate) this.video.playbackRate = rate;
    if (Math.abs(this.step - step) > 2 + stepsPerSecond / 10) this.hold(step);
    if (this.video.paused) this.video.play().catch(() => {});
  }

  close() {
    this.closed = true;
    this.video?.pause();
  }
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

class Player {
  constructor({ tracks, signature }, parent) {
    this.signature = signature;
    this.steps = Math.max(...tracks.map((track) => track.steps));
    this.node = element("div", "player", parent);
    this.node.tabIndex = 0;
    this.node.ariaLabel = "Episode player. Space plays or pauses; the arrow keys step.";
    this.node.onkeydown = (event) => this.press(event);
    this.node.style.setProperty("--tracks", tracks.length);
    this.node.classList.toggle("several", tracks.length > 1);

    const screens = element("div", "row", this.node);
    this.screens = tracks.map((track) => new Screen(track, screens, () => this.seek(this.step)));
    this.buildControls();
    this.buildPanels(tracks);
    this.buildSpikeTools();
    this.seek(tracks[0].firstStep);
    this.setPlaying(tracks[0].firstStep === 0 && !matchMedia("(prefers-reduced-motion)").matches);
    this.frame = requestAnimationFrame((now) => this.tick(now));
  }

  buildControls() {
    const bar = element("div", "controls", this.node);
    this.playButton = iconButton(bar, "play", "Play", () => this.setPlaying(!this.playing));
    iconButton(bar, "back", "One step back", () => this.pauseAt(this.step - 1));
    iconButton(bar, "forward", "One step forward", () => this.pauseAt(this.step + 1));
    this.slider = element("input", "scrub", bar);
    Object.assign(this.slider, { type: "range", min: 0, max: this.steps, ariaLabel: "Step" });
    this.slider.oninput = () => this.pauseAt(Number(this.slider.value));
    this.counter = element("span", "counter", bar);
    this.counter.style.minWidth = `${2 * String(this.steps).length + 2}ch`;
    const speed = element("select", "speed", bar);
    speed.ariaLabel = speed.title = "Speed";
    for (const value of SPEEDS) element("option", "", speed, `${value}×`).value = value;
    speed.value = preferences.speed;
    speed.onchange = () => (preferences.speed = Number(speed.value));
    iconButton(bar, "full", "Full screen", () =>
      document.fullscreenElement ? document.exitFullscreen() : this.node.requestFullscreen());
  }

  buildPanels(tracks) {
    const all = tracks.flatMap((track) => track.panels);
    const names = [...new Set(all.map((panel) => panel.name))];
    const stack = element("div", "panels", this.node);
    const toggles = element("div", "toggles", this.node);
    toggles.hidden = names.length <= PANELS_AT_FIRST;
    this.panels = names.flatMap((name, index) => {
      const row = element("div", "row", stack);
      const range = rangeOf(all.filter((panel) => panel.name === name).flatMap((panel) => panel.curves));
      const toggle = element("button", "chip", toggles, name);
      const setShown = (shown) => ([row.hidden, toggle.ariaPressed] = [!shown, shown]);
      setShown(toggles.hidden || (preferences.shown.get(name) ?? index < PANELS_AT_FIRST));
      toggle.onclick = () => (preferences.shown.set(name, row.hidden), setShown(row.hidden));
      return tracks.flatMap((track) => {
        const panel = track.panels.find((candidate) => candidate.name === name);
        if (!panel) return element("div", "", row), [];
        return new Panel(panel, range, this.steps, row, (step) => this.pauseAt(step));
      });
    });
  }

  buildSpikeTools() {
    this.spiky = this.panels.flatMap((panel) => panel.curves).filter((curve) => curve.spikes);
    if (!this.spiky.length) return;
    const bar = element("div", "toggles", this.node);
    element("button", "chip next-spike", bar, "Next spike").onclick = () => {
      const spike = this.spikeAfter(this.step, this.steps) ?? this.spikeAfter(-1, this.step);
      if (spike !== null) this.pauseAt(spike);
    };
    const label = element("label", "", bar);
    this.pauseOnSpikes = Object.assign(element("input", "", label), { type: "checkbox" });
    label.append("Pause on spikes above");
    const values = this.spiky.flatMap((curve) => curve.values).filter((value) => value !== null);
    const top = values.sort((a, b) => a - b)[Math.floor(0.95 * (values.length - 1))] ?? 0;
    this.threshold = Object.assign(element("input", "threshold", bar), {
      type: "number", step: "any", value: Number(top.toPrecision(3)), ariaLabel: "Spike threshold",
    });
  }

  // A spike is where a curve rises through the threshold.
  spikeAfter(from, until) {
    const above = (values, step) => values[step] !== null && values[step] > Number(this.threshold.value);
    for (let step = from + 1; step <= until; step++) {
      if (this.spiky.some(({ values }) => above(values, step) && !above(values, step - 1))) return step;
    }
    return null;
  }

  press(event) {
    if (event.target.matches("select, input[type=number]")) return;
    if (event.key === " " && event.target.matches("button, input[type=checkbox]")) return;
    const stride = event.shiftKey ? 10 : 1;
    const action = {
      " ": () => this.setPlaying(!this.playing),
      ArrowLeft: () => this.pauseAt(this.step - stride),
      ArrowRight: () => this.pauseAt(this.step + stride),
      Home: () => this.pauseAt(0),
      End: () => this.pauseAt(this.steps),
    }[event.key];
    if (action) event.preventDefault(), action();
  }

  setPlaying(playing) {
    this.playing = playing;
    this.playButton.title = this.playButton.ariaLabel = playing ? "Pause" : "Play";
    this.playButton.querySelector("path").setAttribute("d", playing ? ICONS.pause : ICONS.play);
    this.seek(playing && this.step >= this.steps ? 0 : this.step);
  }

  pauseAt(step) {
    this.step = step;
    this.setPlaying(false);
  }

  seek(step) {
    this.position = Math.min(this.steps, Math.max(0, step));
    this.endedAt = null;
    for (const screen of this.screens) screen.hold(this.position);
    this.show(this.position);
  }

  tick(now) {
    this.frame = requestAnimationFrame((next) => this.tick(next));
    const elapsed = Math.min(0.25, (now - (this.lastTick ?? now)) / 1000);
    this.lastTick = now;
    if (!this.playing || this.screens.some((screen) => screen.pending)) return;
    if (this.step >= this.steps) {
      this.endedAt ??= now;
      if (now - this.endedAt > HOLD_AT_END_MS) this.seek(0);
      return;
    }
    // A running film is the clock, so the cursor shows the frame that is on screen.
    const filmed = this.screens.filter((screen) => screen.fps).sort((a, b) => b.steps - a.steps);
    const rate = (filmed[0]?.fps ?? STEPS_PER_SECOND_WITHOUT_FILM) * preferences.speed;
    const leader = this.step < filmed[0]?.steps ? filmed[0] : null;
    this.position = leader ? leader.step : this.position + elapsed * rate;
    const step = Math.min(this.steps, Math.floor(this.position));
    const spike = this.pauseOnSpikes?.checked ? this.spikeAfter(this.step, step) : null;
    if (spike !== null) return this.pauseAt(spike);
    for (const screen of this.screens) screen.follow(step, rate);
    if (step !== this.step) this.show(step);
  }

  show(step) {
    this.step = this.slider.value = this.node.dataset.step = step;
    this.counter.textContent = `${step} / ${this.steps}`;
    for (const panel of this.panels) panel.show(step);
  }

  close() {
    cancelAnimationFrame(this.frame);
    for (const screen of this.screens) screen.close();
    this.node.remove();
  }
}

export default function mount({ data, parentElement }) {
  if (parentElement.player?.signature !== data.signature) {
    parentElement.player?.close();
    parentElement.player = new Player(data, parentElement);
  }
  return () => {
    // Called on a redraw as well as on removal, so only a player that has left the page is closed.
    const player = parentElement.player;
    setTimeout(() => player.node.isConnected || player.close());
  };
}
