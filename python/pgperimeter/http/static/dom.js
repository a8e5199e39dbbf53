// Builds and updates elements. Strings only ever become text nodes or attribute values.

const SVG_TAGS = new Set(["svg", "g", "rect", "line", "text", "title"]);

/** An element. Null and false attributes and children are left out; `key` identifies it to `patch`. */
export function h(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name === "key" || name.startsWith("on")) element[name] = value;
    else if (isGiven(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isGiven));
  return element;
}

const isGiven = (value) => value !== null && value !== undefined && value !== false;

/** Gives an element new content, changing only what differs: focus, selection and open details stay. */
export function patch(element, ...content) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  patchChildren(element, h("div", null, content));
  if (focused && focused !== document.activeElement) {
    (focused.isConnected ? focused : element.closest("[tabindex]"))?.focus({ preventScroll: true });
  }
}

function patchChildren(parent, model) {
  const spare = Map.groupBy(parent.childNodes, (node) => `${node.nodeName} ${node.key}`);
  const wanted = [...model.childNodes].map((node) => {
    const old = spare.get(`${node.nodeName} ${node.key}`)?.shift();
    return old ? patchNode(old, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patchNode(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  node.onclick = model.onclick;
  patchChildren(node, model);
  return node;
}
