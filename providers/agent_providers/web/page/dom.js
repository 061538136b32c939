// Building the page. Text enters it only as text nodes, and nothing is ever parsed as HTML.

const byId = (id) => document.getElementById(id);

/** `el("p.note", {title: "Hi"}, "Some text")`. The second argument holds properties of the element. */
function el(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const button = (kind, label, onclick) => el(`button${kind}`, { type: "button", onclick }, label);

const ICONS = {
  arrow: "M4 12h16M14 6l6 6-6 6",
  bin: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  clip: "M19 11l-7 7a5 5 0 0 1-7-7l7-7a3.3 3.3 0 0 1 5 5l-7 7a1.6 1.6 0 0 1-2.5-2.5L14 7",
  cross: "M6 6l12 12M18 6L6 18",
  menu: "M4 7h16M4 12h16M4 17h16",
  plus: "M12 5v14M5 12h14",
  save: "M12 4v11M7 11l5 5 5-5M5 20h14",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
};

function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.ariaHidden = "true";
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

const iconButton = (name, label, onclick) =>
  el("button.quiet", { type: "button", ariaLabel: label, title: label, onclick }, icon(name));

/**
 * Makes `parent` show `views`, each `{key, make, update?}`. An element whose key is there already is kept, so a
 * streaming answer disturbs no focus, selection, open fold or half-filled form.
 */
function show(parent, views) {
  const unused = new Map([...parent.children].map((child) => [child.viewKey, child]));
  const elements = views.filter(Boolean).map(({ key, make, update }) => {
    const element = unused.get(key) ?? Object.assign(make(), { viewKey: key });
    unused.delete(key);
    update?.(element);
    return element;
  });
  const kept = new Set(elements);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const element of elements) {
    if (element === next) next = next.nextElementSibling;
    else parent.insertBefore(element, next);
  }
}

/** A link that opens beside the chat. An address of any other kind, such as `javascript:`, gives plain text. */
function link(url, ...children) {
  if (!/^(https?:\/\/|mailto:)/i.test(url)) return el("span", {}, ...children);
  return el("a", { href: url, title: url, target: "_blank", rel: "noopener noreferrer" }, ...children);
}

/** `ring_bell` and `ringBell` both become "Ring bell". */
function inWords(name) {
  const words = name
    .replace(/([a-z\d])([A-Z])/g, "$1 $2")
    .replace(/[_-]+/g, " ")
    .trim()
    .toLowerCase();
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** An id of 19 digits would be rounded as a number, and a person would then approve the wrong one. */
const parseJson = (text) =>
  JSON.parse(text, (key, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value,
  );

const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON?.(value);

/** A value for people to read. Characters that would hide or reorder text are spelled out. */
const asText = (value) =>
  (typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? "")).replace(
    /[\u200b\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu,
    (character) => `\\u{${character.codePointAt(0).toString(16)}}`,
  );
