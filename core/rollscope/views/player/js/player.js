// The player owns the one cursor, so playing and seeking never talk to the server.

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 8];
const PANELS_AT_FIRST = 3;
const STEPS_PER_SECOND_WITHOUT_FILM = 30;
const HOLD_AT_END_MS = 900;
// Having caught up with a film that is still being made, wait for this much of it rather than stutter.
const REFILL_SECONDS = 0.5;
const KEYS = "Space plays · ← → step · Shift: ten steps · Home, End · − + speed · F full screen";

// Kept from one episode to the next.
const preferences = { speed: 1, shown: new Map() };

class Player {
  constructor({ tracks, signature }, parent, panelsAtFirst = PANELS_AT_FIRST) {
    this.signature = signature;
    this.steps = Math.max(...tracks.map((track) => track.steps));
    this.node = element("div", "player", parent);
    this.node.tabIndex = 0;
    this.node.role = "group";
    this.node.ariaLabel = `Episode player: ${tracks.map((track) => track.title).join(", ")}`;
    this.node.ariaDescription = KEYS;
    this.node.onkeydown = (event) => this.press(event);
    this.node.style.setProperty("--tracks", tracks.length);
    this.node.classList.toggle("several", tracks.length > 1);

    const screens = element("div", "row screens", this.node);
    this.screens = tracks.map((track) => new Screen(track, screens, () => this.showArrived()));
    element("p", "keys", screens, KEYS).ariaHidden = true;
    this.buildControls();
    this.buildMarks(tracks);
    this.buildPanels(tracks, panelsAtFirst);
    this.buildSpikeTools();
    this.seek(tracks[0].firstStep);
    this.setPlaying(tracks[0].firstStep === 0 && !matchMedia("(prefers-reduced-motion)").matches);
    this.showArrived();
    // A report or a notebook holds many players. Only those in sight run.
    this.sight = new IntersectionObserver((changes) => {
      cancelAnimationFrame(this.frame);
      if (changes.at(-1).isIntersecting) this.frame = requestAnimationFrame((now) => this.tick(now));
      else this.seek(this.step);
    });
    this.sight.observe(this.node);
  }

  buildControls() {
    const bar = element("div", "controls", this.node);
    this.playButton = iconButton(bar, "play", "Play", "Space", () => this.setPlaying(!this.playing));
    iconButton(bar, "back", "One step back", "←", () => this.pauseAt(this.step - 1));
    iconButton(bar, "forward", "One step forward", "→", () => this.pauseAt(this.step + 1));
    const rail = element("div", "rail", bar);
    this.slider = element("input", "scrub", rail);
    this.filmed = element("div", "filmed", rail);
    Object.assign(this.filmed, { role: "progressbar", ariaLabel: "Filmed so far" });
    Object.assign(this.slider, { type: "range", min: 0, max: this.steps, ariaLabel: "Step" });
    this.slider.oninput = () => this.pauseAt(Number(this.slider.value));
    this.counter = element("span", "counter", bar);
    this.counter.style.minWidth = `${2 * String(this.steps).length + 2}ch`;
    const speed = (this.speed = element("select", "speed", bar));
    nameControl(speed, "Speed", "− and +");
    for (const value of SPEEDS) element("option", "", speed, `${value}×`).value = value;
    speed.value = preferences.speed;
    speed.onchange = () => (preferences.speed = Number(speed.value));
    iconButton(bar, "full", "Full screen", "F", () => this.toggleFullScreen());
  }

  buildMarks(tracks) {
    const named = tracks.flatMap((track) => (track.marks ?? []).map((mark) => [`${mark.label}, step ${mark.step}`, mark.step]));
    if (!named.length) return;
    const bar = element("div", "toggles", this.node);
    for (const [text, step] of new Map(named)) {
      const pin = element("span", "pin", this.slider.parentNode);
      pin.style.setProperty("--at", step / this.steps);
      pin.title = text;
      pin.onclick = element("button", "chip mark", bar, text).onclick = () => this.pauseAt(step);
    }
  }

  toggleFullScreen() {
    if (this.node.matches(":fullscreen")) document.exitFullscreen();
    else this.node.requestFullscreen().catch(() => {});
  }

  changeSpeed(notches) {
    this.speed.selectedIndex = Math.min(SPEEDS.length - 1, Math.max(0, this.speed.selectedIndex + notches));
    this.speed.onchange();
  }

  get arrived() {
    return Math.min(...this.screens.map((screen) => screen.arrived));
  }

  showArrived() {
    const percent = Math.round((100 * Math.min(this.steps, Math.max(0, this.arrived))) / this.steps);
    this.filmed.hidden = this.arrived === Infinity;
    this.filmed.ariaValueNow = percent;
    this.filmed.style.setProperty("--filmed", `${percent}%`);
  }

  buildPanels(tracks, panelsAtFirst) {
    const all = tracks.flatMap((track) => track.panels);
    for (const panel of all) stackUp(panel.curves);
    const names = [...new Set(all.map((panel) => panel.name))];
    const stack = element("div", "panels", this.node);
    const toggles = element("div", "toggles", this.node);
    Object.assign(toggles, { role: "group", ariaLabel: "Curves to show" });
    toggles.hidden = names.length <= panelsAtFirst;
    this.panels = names.flatMap((name, index) => {
      const row = element("div", "row", stack);
      const curves = all.filter((panel) => panel.name === name).flatMap((panel) => panel.curves);
      const range = (curves.every((curve) => curve.stacked) ? rangeOfStack : rangeOf)(curves);
      const toggle = element("button", "chip", toggles, name);
      const setShown = (shown) => ([row.hidden, toggle.ariaPressed] = [!shown, shown]);
      setShown(toggles.hidden || (preferences.shown.get(name) ?? index < panelsAtFirst));
      toggle.onclick = () => (preferences.shown.set(name, row.hidden), setShown(row.hidden));
      return tracks.flatMap((track) => {
        const panel = track.panels.find((candidate) => candidate.name === name);
        if (!panel) return element("div", "", row), [];
        return new Panel(panel, track.marks ?? [], range, this.steps, row, (step) => this.pauseAt(step));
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
    if (event.ctrlKey || event.altKey || event.metaKey) return;
    if (event.target.matches("select, input[type=number]")) return event.key === "Escape" || event.stopPropagation();
    if (event.key === " " && event.target.matches("button, input[type=checkbox]")) return event.stopPropagation();
    const stride = event.shiftKey ? 10 : 1;
    const action = {
      " ": () => this.setPlaying(!this.playing),
      ArrowLeft: () => this.pauseAt(this.step - stride),
      ArrowRight: () => this.pauseAt(this.step + stride),
      Home: () => this.pauseAt(0),
      End: () => this.pauseAt(this.steps),
      "-": () => this.changeSpeed(-1),
      "+": () => this.changeSpeed(1),
      "=": () => this.changeSpeed(1),
      f: () => this.toggleFullScreen(),
      F: () => this.toggleFullScreen(),
    }[event.key];
    if (action) event.preventDefault(), event.stopPropagation(), action();
  }

  setPlaying(playing) {
    this.playing = playing;
    nameControl(this.playButton, playing ? "Pause" : "Play", "Space");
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
    this.refilledAt = 0;
    for (const screen of this.screens) screen.hold(this.position);
    this.show(this.position);
  }

  tick(now) {
    this.frame = requestAnimationFrame((next) => this.tick(next));
    const elapsed = Math.min(0.25, (now - (this.lastTick ?? now)) / 1000);
    this.lastTick = now;
    if (!this.playing || this.arrived < Math.max(this.step, this.refilledAt)) return;
    if (this.step >= this.steps) {
      this.endedAt ??= now;
      if (now - this.endedAt > HOLD_AT_END_MS) this.seek(0);
      return;
    }
    // A running film is the clock, so the cursor shows the frame that is on screen.
    const filmed = this.screens.filter((screen) => screen.fps).sort((a, b) => b.steps - a.steps);
    const rate = (filmed[0]?.fps ?? STEPS_PER_SECOND_WITHOUT_FILM) * Number(this.speed.value);
    const leader = this.step < filmed[0]?.steps ? filmed[0] : null;
    this.position = leader ? leader.step : this.position + elapsed * rate;
    const step = Math.min(this.steps, Math.floor(this.position));
    if (step > this.arrived) {
      this.seek(this.arrived);
      this.refilledAt = this.step + rate * REFILL_SECONDS;
      return;
    }
    const spike = this.pauseOnSpikes?.checked ? this.spikeAfter(this.step, step) : null;
    if (spike !== null) return this.pauseAt(spike);
    for (const screen of this.screens) screen.follow(step, rate);
    if (step !== this.step) this.show(step);
  }

  show(step) {
    this.step = this.slider.value = this.node.dataset.step = step;
    this.counter.textContent = `${step} / ${this.steps}`;
    this.slider.ariaValueText = `Step ${step} of ${this.steps}`;
    for (const panel of this.panels) panel.show(step);
  }

  close() {
    this.sight.disconnect();
    cancelAnimationFrame(this.frame);
    for (const screen of this.screens) screen.close();
    this.node.remove();
  }
}
