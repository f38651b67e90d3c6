// Small builders. A user's text only ever goes in through textContent.

const ICONS = {
  play: "M8 5v14l11-7z",
  pause: "M6 5h4v14H6zM14 5h4v14h-4z",
  back: "M6 6h2v12H6zM18 6v12l-9-6z",
  forward: "M16 6h2v12h-2zM6 6v12l9-6z",
  full: "M5 5h5v2H7v3H5zM14 5h5v5h-2V7h-3zM5 14h2v3h3v2H5zM17 14h2v5h-5v-2h3z",
};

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

function nameControl(control, label, key) {
  Object.assign(control, { ariaLabel: label, title: `${label} (${key})` });
}

function iconButton(parent, icon, label, key, action) {
  const button = element("button", `icon ${icon}`, parent);
  nameControl(button, label, key);
  button.onclick = action;
  shape("path", { d: ICONS[icon] }, shape("svg", { viewBox: "0 0 24 24", "aria-hidden": true }, button));
  return button;
}
