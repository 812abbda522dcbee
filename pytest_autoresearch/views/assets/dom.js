// Elements are built here alone, and strings only ever become text nodes.

const byId = (id) => document.getElementById(id);

function fill(parent, ...children) {
  const given = children.flat(Infinity).filter((child) => child || child === 0);
  const fragment = document.createDocumentFragment();
  for (const child of given) fragment.append(child);
  parent.replaceChildren(fragment);
  return parent;
}

// `el("span.badge.keep", "text", otherElement)`. Children that are null, false or "" are left out.
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  return fill(element, children);
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children);
}

function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

function button(name, action, ...children) {
  const element = el(`button.${name}`, children);
  element.addEventListener("click", (event) => {
    event.stopPropagation();
    action();
  });
  return element;
}

function choice(chosen, action, ...children) {
  const element = button("choice", action, children);
  element.setAttribute("aria-pressed", chosen);
  return element;
}
