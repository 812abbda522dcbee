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

// Drawing replaces the buttons. The one that had the focus is found again by its key.
function keepingFocus(draw) {
  const key = document.activeElement?.dataset.key;
  draw();
  if (key && !document.activeElement?.dataset.key) {
    [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key)?.focus();
  }
}

function keyed(key, element) {
  element.dataset.key = key;
  return element;
}

function choice(key, chosen, action, ...children) {
  const element = keyed(key, button("choice", action, children));
  element.setAttribute("aria-pressed", chosen);
  return element;
}

const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? el("code", part) : part));
