// The page's two modes and two themes. The address holds the place: #pin-3 in one page, #slide-3 in slides.

const sections = [...document.querySelectorAll("main > section")];
const query = new URLSearchParams(location.search);
const byId = (id) => document.getElementById(id);
let slide = 0;

function setTheme(theme) {
  root.dataset.theme = theme;
  byId("theme").textContent = theme === "dark" ? "Light" : "Dark";
  for (const pin of pins) pin.setVisible(pin.visible);
}

function showSlide(number) {
  slide = Math.min(sections.length - 1, Math.max(0, number));
  root.classList.add("slides");
  sections.forEach((section, index) => section.classList.toggle("current", index === slide));
  for (const details of document.querySelectorAll("details[open]")) details.open = false;
  byId("place").textContent = `${slide} / ${sections.length - 1}`;
  byId("previous").disabled = slide === 0;
  byId("next").disabled = slide === sections.length - 1;
  history.replaceState(null, "", `#slide-${slide}`);
}

function showPage() {
  if (document.fullscreenElement) document.exitFullscreen();
  root.classList.remove("slides");
  history.replaceState(null, "", `#pin-${slide}`);
  sections[slide].scrollIntoView();
}

function followAddress() {
  const named = /^#slide-(\d+)$/.exec(location.hash);
  if (named) showSlide(Number(named[1]));
  else root.classList.remove("slides");
}

const present = () => showSlide(sections.findLastIndex((section) => section.getBoundingClientRect().top < innerHeight / 3));
const toggleTheme = () => setTheme(root.dataset.theme === "dark" ? "light" : "dark");
const toggleFullScreen = () => (document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen?.())?.catch(() => {});
const forward = () => showSlide(slide + 1);
const back = () => showSlide(slide - 1);

const PAGE_KEYS = { s: present, d: toggleTheme };
const SLIDE_KEYS = {
  ArrowRight: forward, PageDown: forward, " ": forward, ArrowLeft: back, PageUp: back,
  Home: () => showSlide(0), End: () => showSlide(Infinity), Escape: showPage, f: toggleFullScreen, d: toggleTheme,
};

function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const target = event.composedPath()[0];
  if (target.matches?.("select, input[type=number]") || (event.key === " " && target.matches?.("button, summary"))) return;
  const action = (isSlides() ? SLIDE_KEYS : PAGE_KEYS)[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  if (action) event.preventDefault(), action();
}

// A presenter who has clicked the film still expects the arrows to turn slides. Tab gives the player its keys.
function releaseKeys(event) {
  const active = document.activeElement;
  const typing = event.composedPath()[0].matches?.("select, option, input[type=number]");
  if (isSlides() && event.detail > 0 && !typing && !active?.shadowRoot?.fullscreenElement) active?.blur();
}

const preferred = query.get("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
setTheme(preferred === "dark" ? "dark" : "light");
if (query.has("pin")) {
  root.classList.add("preview");
  showSlide(1);
} else {
  const actions = { previous: back, next: forward, theme: toggleTheme, full: toggleFullScreen, leave: showPage, present };
  for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
  addEventListener("keydown", press);
  addEventListener("click", releaseKeys);
  addEventListener("hashchange", followAddress);
  followAddress();
}
