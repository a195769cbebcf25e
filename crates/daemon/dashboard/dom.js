// Builds elements. Strings only ever become text nodes, so nothing from a request or a node can be markup.

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} properties The class alone may be given as a string.
 * @param {...Child} children
 */
export function h(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...present(children));
  return element;
}

/**
 * Gives an element these children, changing as little as it can, so that an update takes away neither the focus,
 * nor selected text, nor a click that is under way. An element's event handlers must follow from its attributes.
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const controls = () => /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("a, button")]);
  const hasFocus = () => parent.contains(document.activeElement);
  const focused = hasFocus() ? controls().findIndex((control) => control.matches(":focus")) : -1;
  merge(
    parent,
    present(children).map((child) => (typeof child === "string" ? new Text(child) : child)),
  );
  if (focused < 0 || hasFocus()) return;
  const heir = controls()[focused] ?? controls().at(-1) ?? parent.closest("[tabindex]");
  heir?.focus({ preventScroll: true });
}

/**
 * @param {Node} parent
 * @param {Node[]} wanted
 */
function merge(parent, wanted) {
  const old = [...parent.childNodes];
  wanted.forEach((child, index) => {
    const before = old[index];
    if (!before) parent.appendChild(child);
    else if (before.isEqualNode(child)) return;
    else if (before instanceof Text && child instanceof Text && child.data.startsWith(before.data)) {
      before.appendData(child.data.slice(before.length));
    } else if (before.cloneNode().isEqualNode(child.cloneNode())) merge(before, [...child.childNodes]);
    else before.replaceWith(child);
  });
  for (const surplus of old.slice(wanted.length)) surplus.remove();
}

/**
 * Sets CSS variables, which the Content-Security-Policy allows where it forbids a style attribute.
 * @template {HTMLElement} E
 * @param {E} element
 * @param {Record<string, number>} variables
 */
export function sized(element, variables) {
  for (const [name, value] of Object.entries(variables)) element.style.setProperty(`--${name}`, `${value}`);
  return element;
}
