// Which channels are shown, in which colours and how brightly.
import { button, el, fill, swatch } from "./dom.js";

export class Channels {
  node = el("div.channels");
  #contrast = new Map();
  #brightness = 0;

  /** `onChange` is told whether other planes are needed. */
  constructor(view, onChange) {
    Object.assign(this, { view, onChange });
    this.chosen = view.fixed && new Map(view.fixed);
    this.outlineColor = view.isLight ? "#ffff00" : "#ffffff";
    this.#render();
  }

  /** The channels to ask for; with none, each cell comes in its own strongest markers. */
  get names() {
    return [...(this.chosen?.keys() ?? [])];
  }

  layers(picture) {
    return [...(this.chosen ?? this.#colored(picture.mix))].map(([name, color]) => this.layer(name, color));
  }

  layer(name, color) {
    const [floor, top] = this.view.channels.find((own) => own.name === name).limits;
    const { black = 0, gain = 0 } = this.#contrast.get(name) ?? {};
    const span = (top - floor) / 2 ** (gain + this.#brightness);
    return { name, color, low: floor + black * span, high: floor + span };
  }

  brighten(stops) {
    this.#brightness = Math.min(Math.max(this.#brightness + stops, -4), 4);
    this.onChange(false);
  }

  toggle(name) {
    const chosen = new Map(this.chosen ?? this.view.nuclear);
    if (!chosen.delete(name)) chosen.set(name, this.#freeColor(name, chosen));
    this.#choose(chosen.size ? chosen : null);
  }

  #choose(chosen) {
    this.chosen = chosen ?? (this.view.fixed && new Map(this.view.fixed));
    this.#render();
    this.onChange(true);
  }

  #colored(names) {
    return names.reduce((colors, name) => colors.set(name, this.#freeColor(name, colors)), new Map());
  }

  #freeColor(name, colors) {
    const { nuclear, fixed, palette, isColour } = this.view;
    const taken = [...colors.values()];
    return (
      new Map(isColour ? fixed : nuclear).get(name) ?? palette.find((own) => !taken.includes(own)) ?? palette.at(-1)
    );
  }

  #slider(name, setting, text, min, max) {
    const oninput = (event) => {
      this.#contrast.set(name, { ...this.#contrast.get(name), [setting]: event.target.valueAsNumber });
      this.onChange(false);
    };
    const value = this.#contrast.get(name)?.[setting] ?? 0;
    return el("input", { type: "range", min, max, step: 0.01, value, oninput, "aria-label": `${text} of ${name}` });
  }

  #render() {
    const reset = () => {
      this.#contrast.clear();
      this.#brightness = 0;
      this.#choose(null);
    };
    const line = ({ name }) => {
      const box = el("input", {
        type: "checkbox",
        checked: !!this.chosen?.has(name),
        onchange: () => this.toggle(name),
      });
      return [
        el("label", {}, box, swatch(this.chosen?.get(name) ?? "transparent"), el("span.name", {}, name)),
        this.#slider(name, "black", "Black level", 0, 0.9),
        this.#slider(name, "gain", "Brightness", -4, 4),
      ];
    };
    const hint = this.chosen
      ? "Every cell is shown in the ticked channels."
      : "Each cell is shown in its strongest markers. Tick channels to fix them.";
    fill(
      this.node,
      el("div.bar", {}, el("span.muted.grow", {}, hint), button("Reset", reset)),
      el(
        "div.sliders",
        {},
        ["Channel", "Black level", "Brightness"].map((text) => el("span.muted", {}, text)),
        this.view.channels.map(line),
      ),
    );
  }
}
