// Brings each pin to life while it is on screen: its chart, and the player with the chosen clip.

const filmAddresses = new Map();

// Decoded on first use. Not every browser can seek in a data: address.
function filmAddress(name) {
  if (!filmAddresses.has(name)) {
    const text = atob(document.getElementById(`film-${name}`).textContent);
    const bytes = Uint8Array.from(text, (letter) => letter.charCodeAt(0));
    filmAddresses.set(name, URL.createObjectURL(new Blob([bytes], { type: "video/mp4" })));
  }
  return filmAddresses.get(name);
}

class Pin {
  constructor(section, data) {
    this.section = section;
    this.clips = data.clips;
    this.playing = Math.max(0, data.clips.findIndex((clip) => clip.tracks.length));
    this.stage = section.querySelector(".watch");
    this.hint = section.querySelector(".hint");
    this.buttons = [...section.querySelectorAll(".clips button")];
    this.buttons.forEach((button, index) => (button.onclick = () => this.pick(index)));
    this.chart = data.figure && new Chart(section.querySelector(".chart"), data, (...picked) => this.pick(...picked));
    this.label();
    new IntersectionObserver((changes) => this.setVisible(changes.at(-1).isIntersecting)).observe(section);
    if (this.chart) new ResizeObserver(() => requestAnimationFrame(() => this.draw())).observe(this.chart.node.parentElement);
  }

  setVisible(visible) {
    this.visible = visible;
    this.draw();
    this.play();
  }

  draw(always = false) {
    if (this.visible || always) this.chart?.draw(this.playing);
  }

  // With no index, the click was on an episode that the report does not hold.
  pick(index, step) {
    const missed = this.clips[index] === undefined;
    if (!missed) [this.playing, this.step] = [index, step];
    this.label(missed);
    if (missed) return;
    this.draw();
    this.play();
  }

  label(missed = false) {
    this.buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === this.playing));
    if (!this.hint) return;
    const marks = this.chart?.marks ?? [];
    const how = !marks.length ? "Watch:" : marks[0].beside ? "Click a cell with ▶\uFE0E to watch it:" : "Click a ringed point to watch it:";
    this.hint.textContent = missed ? "That one has no film here. These do:" : how;
    this.hint.classList.toggle("missed", missed);
  }

  play() {
    if (!this.stage) return;
    this.unmount?.();
    this.unmount = null;
    this.stage.replaceChildren();
    if (!this.visible) return;
    const clip = this.clips[this.playing];
    if (!clip.tracks.length) {
      this.stage.append(Object.assign(document.createElement("p"), { className: "failed", textContent: `No film. ${clip.error}` }));
      return;
    }
    const tracks = clip.tracks.map((track) => ({
      ...track,
      firstStep: this.step ?? track.firstStep,
      film: track.film?.embedded ? { src: filmAddress(track.film.embedded), fps: track.film.fps } : track.film,
    }));
    // On a slide the film comes first, except where the point is how two rewards differ.
    const panels = isSlides() && !tracks[0].panels[1]?.curves.some((curve) => curve.spikes) ? 1 : 2;
    this.unmount = RollscopePlayer.mount(this.stage, { tracks }, { theme: root.dataset.theme, fill: true, panels });
  }
}

const pins = [...document.querySelectorAll(".pin")].map((section, index) => new Pin(section, REPORT.pins[index]));
addEventListener("beforeprint", () => pins.forEach((pin) => pin.draw(true)));
