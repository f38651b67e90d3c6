// The player in any page. Its styles stay in a shadow root, so it neither takes nor gives any.

function mount(parent, data, { theme, fill = false, panels } = {}) {
  const host = element("div", "rollscope-player", parent);
  const root = host.attachShadow({ mode: "open" });
  element("style", "", root, STYLE);
  const player = new Player(data, root, panels);
  if (fill) host.style.height = "100%";
  player.node.classList.toggle("fill", fill);
  player.node.dataset.theme = theme ?? "inherit";
  return () => (player.close(), host.remove());
}

window.RollscopePlayer = { mount };
