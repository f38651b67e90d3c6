// Draws one chart, rings the points whose episodes are in the report, and says which one was clicked.
// The scripts of this folder share one scope.

const REPORT = JSON.parse(document.getElementById("report-data").textContent);
const root = document.documentElement;
const PLAYING_COLOUR = "#E5386D";
const RING_SIZE = 18;
// A taller chart is a long list, and scrolls rather than being squeezed into a slide.
const TALLEST_SQUEEZED = 620;
const CHART_CONFIG = {
  displaylogo: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
  toImageButtonOptions: { scale: 2, filename: "rollscope" },
};

const isSlides = () => root.classList.contains("slides");

function isPointOf(clip, customdata) {
  const values = [customdata].flat();
  return clip.point.length > 0 && clip.point.every((value, place) => value === values[place]);
}

// A copy with its type, markers and margins grown for a larger screen.
function scaled(value, scale, key = "") {
  if (Array.isArray(value)) return typeof value[0] === "object" ? value.map((one) => scaled(one, scale, key)) : value;
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([name, entry]) => {
    const grows = typeof entry === "number" && (name === "size" || key === "margin");
    return [name, grows ? entry * scale : scaled(entry, scale, name)];
  }));
}

// A mark for each trace that has a point of a clip. On a line, it is the last point.
function findMarks(traces, clips) {
  return clips.flatMap((clip, index) => {
    if (clip.seeks || !clip.tracks.length) return [];
    return traces.flatMap((trace) => {
      const at = trace.x && trace.y ? (trace.customdata ?? []).findLastIndex((data) => isPointOf(clip, data)) : -1;
      if (at < 0) return [];
      const mark = { clip: index, x: trace.x[at], y: trace.y[at], xref: trace.xaxis ?? "x", yref: trace.yaxis ?? "y" };
      // A heat map takes its clicks through unseen markers. Its cells get a badge in the corner.
      return [{ ...mark, beside: trace.marker?.color === "rgba(0,0,0,0)" }];
    });
  });
}

class Chart {
  constructor(node, { figure, clips }, onPick) {
    Object.assign(this, { node, figure, clips, onPick });
    this.marks = findMarks(figure.data, clips);
  }

  async draw(playing) {
    const scale = Math.max(0.8, parseFloat(getComputedStyle(root).fontSize) / 16);
    const frame = this.node.parentElement;
    const own = this.figure.layout.height ?? 440;
    const fitted = isSlides() ? frame.clientHeight : Math.max(own, this.clips.length ? 480 : 0) * scale;
    const height = own > TALLEST_SQUEEZED ? own * scale : fitted;
    this.node.style.height = `${height}px`;
    const state = [frame.clientWidth, height, scale, root.dataset.theme, playing].join();
    if (state === this.drawn || !frame.clientWidth) return;
    const first = !this.drawn;
    this.drawn = state;
    const template = REPORT.templates[root.dataset.theme];
    const { data, layout } = scaled(this.figure, scale);
    const annotations = [...(layout.annotations ?? []), ...this.badges(playing, scale, template.layout)];
    // With the rings added, Plotly would give a lone trace a legend that reads "trace 0".
    if (data.length === 1 && !data[0].showlegend) layout.showlegend ??= false;
    await Plotly.react(
      this.node,
      [...data, ...this.rings(playing, scale, template.layout)],
      { ...layout, annotations, template, height, width: frame.clientWidth, uirevision: "kept" },
      CHART_CONFIG,
    );
    if (first) {
      this.node.on("plotly_click", (click) => this.clicked(click));
      this.node.on("plotly_clickannotation", ({ annotation }) => this.onPick(Number(annotation.name)));
    }
  }

  rings(playing, scale, { font }) {
    return this.marks.filter((mark) => !mark.beside).map((mark, place) => ({
      type: "scatter", mode: "markers", uid: `filmed${place}`, showlegend: false, hoverinfo: "skip", cliponaxis: false,
      x: [mark.x], y: [mark.y], xaxis: mark.xref, yaxis: mark.yref,
      marker: {
        symbol: "circle-open",
        size: RING_SIZE * scale,
        color: mark.clip === playing ? PLAYING_COLOUR : font.color,
        line: { width: (mark.clip === playing ? 3.5 : 1.6) * scale },
      },
    }));
  }

  badges(playing, scale, { font, paper_bgcolor }) {
    return this.marks.filter((mark) => mark.beside).map(({ clip, x, y, xref, yref }) => ({
      x: x + 0.45, y: y - 0.44, xref, yref, xanchor: "right", yanchor: "top", borderpad: 3 * scale,
      name: String(clip), text: "▶\uFE0E", showarrow: false, captureevents: true,
      font: { size: 10 * scale, color: clip === playing ? "#fff" : font.color },
      bgcolor: clip === playing ? PLAYING_COLOUR : paper_bgcolor,
    }));
  }

  // Where dots crowd, a click inside a ring means the ringed one, whichever dot is nearest.
  ringAt({ clientX, clientY }) {
    const reaches = this.marks.filter((mark) => !mark.beside).flatMap((mark, place) => {
      const box = this.node.querySelector(`.tracefilmed${place} .point`)?.getBoundingClientRect();
      const distance = box && Math.hypot(box.x + box.width / 2 - clientX, box.y + box.height / 2 - clientY);
      return box && distance <= box.width / 2 + 2 ? [{ clip: mark.clip, distance }] : [];
    });
    return reaches.sort((a, b) => a.distance - b.distance)[0]?.clip;
  }

  clicked({ points: [{ customdata }], event }) {
    if (!this.clips.length || customdata === undefined) return;
    const matched = this.clips.findIndex((clip) => isPointOf(clip, customdata));
    const index = matched >= 0 ? matched : this.ringAt(event);
    const clip = this.clips[matched];
    this.onPick(index, clip?.seeks ? customdata[clip.point.length] : undefined);
  }
}
