// Building the page. Strings only ever become text nodes, so no name can turn into markup.

/** Make an element from "tag.class.class", its attributes and `on…` listeners, and its children. */
export function el(kind, attributes = {}, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else if (name.includes("-") || name === "role") value == null || node.setAttribute(name, value);
    else node[name] = value;
  }
  return fill(node, ...children);
}

/** Replace an element's children; false, null and "" are left out. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export function button(content, onclick, attributes = {}) {
  return el("button", { type: "button", onclick, ...attributes }, content);
}

/** A drop-down list of [value, text] pairs. */
export function choice(label, options, chosen, onchoose) {
  const items = options.map(([value, text]) => el("option", { selected: value === chosen }, text));
  const onchange = (event) => onchoose(options[event.target.selectedIndex][0]);
  return el("select", { "aria-label": label, onchange }, items);
}

/** A row of tabs, from [value, text] pairs. */
export function tabs(options, chosen, onchoose) {
  const tab = ([value, text]) =>
    button(text, () => onchoose(value), { role: "tab", "aria-selected": value === chosen });
  return el("div.tabs", { role: "tablist" }, options.map(tab));
}

export function table(headings, rows) {
  const head = el(
    "thead",
    {},
    el(
      "tr",
      {},
      headings.map((text) => el("th", {}, text)),
    ),
  );
  return el("div.scroll", {}, el("table", {}, head, el("tbody", {}, rows)));
}

export function tableRow(cells, attributes = {}) {
  return el(
    "tr",
    attributes,
    cells.map((cell) => el("td", {}, cell)),
  );
}

export const swatch = (color) => el("i.swatch", { style: { background: color } });
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;

export function unpack(text, TypedArray) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new TypedArray(bytes.buffer);
}

/** Errors and warnings, which stay until they are dismissed. */
export class Messages {
  node = el("div.messages");

  show(text, kind = "error") {
    if ([...this.node.children].some((own) => own.firstChild.textContent === text)) return;
    const close = button("×", () => message.remove(), { "aria-label": "Dismiss" });
    const message = el(`div.message.${kind}`, { role: "alert" }, el("span", {}, text), close);
    this.node.append(message);
  }

  /** Do some work, and show its error if it fails. */
  async attempt(work) {
    try {
      return await work();
    } catch (error) {
      this.show(error.message);
    }
  }
}

let pressing = null;
addEventListener("pointerdown", ({ target }) => target.closest?.("button, summary, label") && (pressing ??= []), true);
for (const name of ["pointerup", "pointercancel"]) {
  const release = () => {
    const waiting = pressing ?? [];
    pressing = null;
    waiting.forEach((draw) => draw());
  };
  addEventListener(name, () => setTimeout(release), true);
}

/** Draw now, or once the button that is being pressed has had its click, which replacing it would swallow. */
export function betweenClicks(draw) {
  if (pressing) pressing.push(draw);
  else draw();
}

/** Wrap slow work so that it never runs twice at once: calls made meanwhile become one more run. */
export function coalesced(work) {
  let running = null;
  let isWanted = false;
  return () => {
    isWanted = true;
    running ??= (async () => {
      try {
        while (isWanted) {
          isWanted = false;
          await work();
        }
      } finally {
        running = null;
      }
    })();
    return running;
  };
}
