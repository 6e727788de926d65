// A row of cells for each type. It is only fetched while it can be seen.
import { betweenClicks, button, choice, coalesced, el, fill, swatch } from "./dom.js";
import { paint, unpackPicture } from "./picture.js";

const KINDS = [
  ["random", "At random"],
  ["uncertain", "Least certain"],
  ["labelled", "Your labels"],
];

export class Gallery {
  #rows = el("div.rows");
  #pictures = new Map();
  #kind = "random";
  types = [];

  constructor(call, channels, messages, onPick) {
    Object.assign(this, { call, channels, messages, onPick });
    const kinds = choice("Cells in the gallery", KINDS, this.#kind, (kind) => {
      this.#kind = kind;
      this.#pictures.clear();
      this.refresh();
    });
    this.node = el(
      "div.gallery",
      {},
      el("div.bar", {}, kinds, el("span.muted", {}, "Click a cell to correct it.")),
      this.#rows,
    );
  }

  refresh = coalesced(() =>
    this.messages.attempt(async () => {
      const kind = this.#kind;
      for (const { name } of this.types) {
        if (!this.node.isConnected || kind !== this.#kind) return;
        const sent = await this.call("gallery", { name, kind, channels: this.channels.names });
        this.#pictures.set(name, sent.map(unpackPicture));
        betweenClicks(() => this.redraw());
      }
    }),
  );

  redraw() {
    if (!this.node.isConnected) return;
    const rows = this.types.filter((own) => this.#pictures.get(own.name)?.length).map((own) => this.#row(own));
    fill(this.#rows, rows.length ? rows : el("p.hint", {}, "The cells of each type appear here once it has labels."));
  }

  #row({ name, color }) {
    const pictures = this.#pictures.get(name);
    const layers = this.channels.layers(pictures[0]);
    const legend = this.channels.chosen ? [] : layers.map((own) => el("small", {}, swatch(own.color), own.name));
    const thumbnail = (picture) => {
      const canvas = el("canvas", { width: 128, height: 128 });
      paint(canvas, picture, layers, { outline: this.channels.outlineColor });
      const title = picture.cell + (picture.isDoubtful ? ": unlike the others of its type, or out of focus" : "");
      return button(canvas, () => this.onPick(picture.cell), {
        title,
        "data-cell": picture.cell,
        "data-doubtful": picture.isDoubtful,
      });
    };
    const heading = el("div.bar", {}, swatch(color), el("b.name.title", {}, name), legend);
    return el("section", { "data-type": name }, heading, el("div.thumbnails", {}, pictures.map(thumbnail)));
  }
}
