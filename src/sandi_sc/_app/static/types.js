// The list of types, with their keys, chances and counts.
import { betweenClicks, button, counted, el, fill, percent, swatch } from "./dom.js";

export const BACKGROUND = "background";

export class TypeList {
  #list = el("div.types", { role: "listbox", "aria-label": "Types" });
  #input = el("input", { placeholder: "New type  (N)", "aria-label": "New type", maxLength: 100 });
  #guess = { chances: [] };
  #renaming = null;
  types = [];
  selected = null;

  /** `actions` has label(name), add(name), rename(old, name or null) and leave(), which gives the keys back. */
  constructor(actions) {
    this.actions = actions;
    const add = async (name) => (await actions.add(name)) && (this.#input.value = "");
    this.node = el(
      "div.typelist",
      {},
      this.#list,
      this.#form(
        this.#input,
        add,
        button("Add", () => {}, { type: "submit" }),
      ),
    );
  }

  /** The type of a digit key: 1 to 9, then 0, then the same with Shift. */
  typeOfKey(digit, isShifted) {
    return this.types.slice(0, -1)[((digit + 9) % 10) + 10 * isShifted]?.name;
  }

  setTypes(types) {
    this.types = types;
    if (!types.some((own) => own.name === this.selected)) this.selected = null;
    betweenClicks(() => this.#renaming === null && this.#render());
  }

  setGuess(guess) {
    const likeliest = guess.chances.reduce((best, own) => (own[1] > best[1] ? own : best), [null, 0])[0];
    [this.#guess, this.selected] = [guess, guess.label ?? likeliest];
    this.setTypes(this.types);
  }

  move(step) {
    const at = this.types.findIndex((own) => own.name === this.selected);
    this.selected = this.types.at((at < 0 ? Math.min(step, 0) : at + step) % this.types.length).name;
    this.#render();
    this.#list.querySelector("[aria-selected=true]").scrollIntoView({ block: "nearest" });
  }

  startAdding() {
    this.#input.focus();
  }

  #form(input, submit, ...more) {
    const onsubmit = (event) => {
      event.preventDefault();
      submit(input.value);
    };
    const onkeydown = (event) => event.key === "Escape" && this.#edit(null);
    return el("form.bar", { onsubmit, onkeydown }, input, more);
  }

  #edit(name) {
    this.#renaming = name;
    this.#render();
    if (name === null) this.actions.leave();
    else this.#list.querySelector("input").select();
  }

  #editor(name) {
    const rename = async (to) => (await this.actions.rename(name, to)) && this.#edit(null);
    const input = el("input", {
      value: name,
      maxLength: 100,
      "aria-label": "New name",
      title: "Another type's name merges the two",
    });
    const remove = button("Remove", () => rename(null), { title: "Remove the type and its labels; U takes it back" });
    return this.#form(
      input,
      rename,
      button("OK", () => {}, { type: "submit" }),
      remove,
    );
  }

  #row({ name, color, labels, gated, cells }, index) {
    const key = name === BACKGROUND ? "B" : index < 20 && `${index < 10 ? "" : "⇧"}${(index + 1) % 10}`;
    const chance = new Map(this.#guess.chances).get(name) ?? 0;
    const counts = [counted(labels, "label"), gated && `${gated} by rule`, cells && counted(cells, "cell")].filter(
      Boolean,
    );
    const isGiven = this.#guess.label === name;
    const verdict = isGiven ? (this.#guess.isOwn ? "your label" : "by rule") : chance >= 0.01 && percent(chance);
    const content = [
      el("kbd", {}, key),
      swatch(color),
      el("span.grow", {}, el("span.name", {}, name), el("small", {}, counts.join(" · "))),
      el("span.chance", {}, verdict),
    ];
    const state = { role: "option", "aria-selected": name === this.selected, "data-type": name, title: name };
    return el(
      "div.type",
      { style: { "--chance": percent(chance), "--color": color } },
      button(content, () => this.actions.label(name), state),
      name !== BACKGROUND &&
        button("✎", () => this.#edit(name), {
          className: "edit",
          "aria-label": `Rename ${name}`,
          title: "Rename, merge or remove",
        }),
    );
  }

  #render() {
    fill(
      this.#list,
      this.types.length < 3 &&
        el(
          "p.hint",
          {},
          "Press N and name a type that you expect. Each type gets a number key, and the model starts to guess once two have labels.",
        ),
      this.types.map((own, index) => (own.name === this.#renaming ? this.#editor(own.name) : this.#row(own, index))),
    );
  }
}
