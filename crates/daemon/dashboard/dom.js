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
 * Replaces an element's children. Those that are unchanged stay, and so keep their focus and selected text.
 * Since equality ignores event handlers, a child's handlers must follow from its markup.
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const wanted = present(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  const old = [...parent.childNodes];
  const focused = [...parent.querySelectorAll("a, button")].findIndex((control) => control.matches(":focus"));
  wanted.forEach((child, index) => {
    if (!old[index]) parent.append(child);
    else if (!old[index].isEqualNode(child)) old[index].replaceWith(child);
  });
  for (const surplus of old.slice(wanted.length)) surplus.remove();
  if (focused >= 0 && !parent.contains(document.activeElement)) {
    /** @type {HTMLElement | undefined} */ (parent.querySelectorAll("a, button")[focused])?.focus();
  }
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
