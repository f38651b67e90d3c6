// The player owns the one cursor, so playing and seeking never talk to the server.

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 8];
const PANELS_AT_FIRST = 3;
const STEPS_PER_SECOND_WITHOUT_FILM = 30;
const HOLD_AT_END_MS = 900;

// Kept from one episode to the next.
const preferences = { speed: 1, shown: new Map() };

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

    const screens = element("div", "row screens", this.node);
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
    if (action) event.preventDefault(), event.stopPropagation(), action();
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
