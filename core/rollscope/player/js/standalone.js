// The player in any page. Its styles stay in a shadow root, so it neither takes nor gives any.

function mount(parent, data, { theme, autoplay = true } = {}) {
  const host = element("div", "rollscope-player", parent);
  const root = host.attachShadow({ mode: "open" });
  element("style", "", root, STYLE);
  const player = new Player(data, root);
  if (!autoplay) player.setPlaying(false);
  player.node.dataset.theme = theme ?? "inherit";
  return () => (player.close(), host.remove());
}

window.RollscopePlayer = { mount };
