// Everything reaches the page as text or as an attribute, never as markup.

export const byId = (id) => document.getElementById(id);

function fill(element, parent, attributes, text) {
  update(element, attributes, text);
  return parent.appendChild(element);
}

export const html = (parent, tag, attributes = {}, text) =>
  fill(document.createElement(tag), parent, attributes, text);

export const svg = (parent, tag, attributes = {}, text) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), parent, attributes, text);

// Only what has changed is touched, because a repaint takes the processor from the testbed.
export function update(element, attributes, text) {
  for (const [name, value] of Object.entries(attributes)) {
    if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
  }
  if (text !== undefined && element.textContent !== String(text)) element.textContent = text;
}

// A thin line that is easy to hit.
export function wire(parent, d, title, onClick) {
  const group = svg(parent, "g", { class: "clickable" });
  svg(group, "title", {}, title);
  svg(group, "path", { class: "reach", d });
  svg(group, "path", { class: "wire", d });
  group.addEventListener("click", onClick);
  return group;
}
