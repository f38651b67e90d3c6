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

  async load(film) {
    const { address } = film;
    // The server answers when the film is made, or now and then to keep the connection alive.
    while (!film.fps && !film.error && !this.closed) {
      film = await (await fetch(`${address}.json`)).json();
    }
    if (film.error) throw new Error(film.error);
    if (this.closed) return;
    this.video = element("video", "", this.stage);
    Object.assign(this.video, { muted: true, playsInline: true, preload: "auto", src: film.src ?? `${address}.mp4` });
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
