// One episode's video. Frame t shows step t.

// A decoder shows a frame only once it has a few of those that follow.
const FRAMES_HELD_BACK = 4;

class Screen {
  constructor(track, parent, onChange) {
    Object.assign(this, { steps: track.steps, title: track.title, onChange, fps: null, wanted: 0 });
    // The last step that can be shown. With no film to wait for, that is all of them.
    this.arrived = track.film ? -1 : Infinity;
    this.leaving = new AbortController();
    const figure = element("figure", "screen", parent);
    const caption = element("figcaption", "", figure);
    element("strong", "", caption, track.title).title = track.title;
    element("span", "", caption, track.subtitle);
    this.stage = element("div", "stage", figure);
    this.message = element("p", "message", this.stage, "No film");
    if (track.film) this.load(track.film).catch((error) => this.leaving.signal.aborted || this.fail(error.message));
  }

  async load(film) {
    const { address } = film;
    this.explainWait();
    if (address) film = await this.ask(address, CAN_STREAM);
    if (film.stream) {
      try {
        await streamInto(this.newVideo(), address, film.stream, this.leaving.signal, (seconds) =>
          this.arrive(film.fps, Math.round(seconds * film.fps) - 1 - FRAMES_HELD_BACK));
        return this.arrive(film.fps, Infinity);
      } catch {
        // The server has the reason, or else the whole film.
        this.dropVideo(-1);
        film = await this.ask(address, false);
      }
    }
    if (film.error) throw new Error(film.error);
    this.newVideo().src = film.src ?? `${address}.mp4`;
    await once(this.video, "loadeddata");
    this.arrive(film.fps, Infinity);
  }

  // The server answers when there is something to show, or now and then to learn that we still wait.
  async ask(address, canStream) {
    for (;;) {
      const response = await fetch(`${address}.json${canStream ? "" : "?whole"}`, { signal: this.leaving.signal });
      if (!response.ok) throw new Error("Reload the page to make it.");
      const film = await response.json();
      if (film.fps || film.error) return film;
    }
  }

  newVideo() {
    this.video = Object.assign(document.createElement("video"), { muted: true, playsInline: true, preload: "auto" });
    this.video.ariaLabel = `Film of ${this.title}`;
    this.video.onloadedmetadata = ({ target }) => target.classList.toggle("pixels", target.videoWidth < 256);
    this.stage.prepend(this.video);
    return this.video;
  }

  dropVideo(arrived) {
    this.video?.remove();
    Object.assign(this, { video: null, fps: null, arrived });
    this.explainWait();
  }

  arrive(fps, step) {
    const waited = this.wanted > this.arrived;
    [this.fps, this.arrived] = [fps, step];
    if (waited) this.hold(this.wanted);
    this.onChange();
  }

  fail(reason) {
    this.dropVideo(Infinity);
    this.message.className = "message";
    this.message.hidden = false;
    this.message.textContent = `No film, but the scores stand. ${reason}`;
    this.onChange();
  }

  explainWait() {
    if (this.arrived === Infinity && !this.fps) return;
    this.message.hidden = this.wanted <= this.arrived;
    this.message.className = "message waiting";
    this.message.textContent = this.arrived < 0 ? "Filming this episode…" : `Filmed up to step ${this.arrived} so far…`;
  }

  get step() {
    return this.video.ended ? this.steps : Math.floor(this.video.currentTime * this.fps);
  }

  hold(step) {
    this.wanted = Math.min(step, this.steps);
    this.explainWait();
    this.video?.pause();
    if (this.fps && this.wanted <= this.arrived) this.video.currentTime = (this.wanted + 0.5) / this.fps;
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
    this.leaving.abort();
    this.video?.pause();
  }
}
