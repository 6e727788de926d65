// Controls for the project's settings. Each change goes to Python at once, and comes back as the new state.
import { browseInDialog } from "./browse.js";
import { button, el } from "./dom.js";

export const card = (title, ...content) => el("section.card", {}, el("h2", {}, title), content);
export const field = (label, control, hint) =>
  el("div.field", {}, el("span", {}, label), control, hint && el("small", {}, hint));

/** A text field that sends its value on Enter or on leaving it, if that is not the value last sent. */
export function textInput(label, value, send, placeholder = "") {
  const commit = () => input.value !== input.dataset.sent && send((input.dataset.sent = input.value));
  const listeners = { onblur: commit, onkeydown: (event) => event.key === "Enter" && commit() };
  const input = el("input.grow", {
    value: value ?? "",
    "data-sent": value ?? "",
    placeholder,
    spellcheck: false,
    "aria-label": label,
    ...listeners,
  });
  return input;
}

export class Form {
  constructor(app) {
    this.app = app;
    this.values = app.state.project.settings;
  }

  set(name, value) {
    // Ahead of the answer, so that a second quick click builds on the first.
    this.values[name] = value;
    return this.app.change("configure", { values: { [name]: value } });
  }

  text(name, label, placeholder, hint) {
    return field(
      label,
      textInput(label, this.values[name], (value) => this.set(name, value), placeholder),
      hint,
    );
  }

  path(name, label, kinds, hint, value = this.values[name], set = (path) => this.set(name, path)) {
    const browse = () => browseInDialog(this.app, label, value ?? this.app.state.project.source, kinds, set);
    const controls = el(
      "div.bar",
      {},
      textInput(label, value, set, "None"),
      button("Browse", browse, { "aria-label": `Browse: ${label}` }),
    );
    return field(label, controls, hint);
  }

  tick(name, label) {
    const onchange = (event) => this.set(name, event.target.checked);
    return el("label.tick", {}, el("input", { type: "checkbox", checked: this.values[name], onchange }), label);
  }

  /** Some of the markers, as buttons that stay pressed. */
  markers(name, label, hint) {
    const chip = (marker) => {
      const toggle = () => {
        const others = this.values[name].filter((own) => own !== marker);
        this.set(name, others.length < this.values[name].length ? others : [...others, marker]);
      };
      return button(marker, toggle, { "aria-pressed": this.values[name].includes(marker) });
    };
    const all = new Set([...this.app.state.project.overview.markers, ...this.values[name]]);
    return field(label, el("div.chips", { role: "group", "aria-label": label }, [...all].map(chip)), hint);
  }
}
