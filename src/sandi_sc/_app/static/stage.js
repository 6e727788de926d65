// The cell being labelled: large, with a strip of its strongest markers.
import { button, el, fill, swatch } from "./dom.js";
import { paint } from "./picture.js";

const ZOOMS = [1.4, 2.6, 1];

export class Stage {
  #canvas = el("canvas", {
    width: 640 * devicePixelRatio,
    height: 640 * devicePixelRatio,
    role: "img",
    "aria-label": "The cell to label",
  });
  #legend = el("div.legend");
  #strip = el("div.strip");
  #notice = el("div.notice");
  #picture = null;
  #zoom = 0;
  #hasOutline = true;
  node = el("div.stage", {}, el("div.frame", {}, this.#canvas, this.#legend, this.#notice), this.#strip);

  constructor(channels) {
    this.channels = channels;
  }

  show(picture) {
    this.#picture = picture;
    this.say("");
    this.redraw();
  }

  /** Cover the picture with a sentence; with none, uncover it. */
  say(text) {
    fill(this.#notice, text);
  }

  cycleZoom() {
    this.#zoom = (this.#zoom + 1) % ZOOMS.length;
    this.redraw();
  }

  toggleOutline() {
    this.#hasOutline = !this.#hasOutline;
    this.redraw();
  }

  redraw() {
    if (!this.#picture) return;
    this.#draw(this.channels.layers(this.#picture));
    fill(
      this.#strip,
      this.#picture.strongest.map(([name, score]) => this.#marker(name, score)),
    );
  }

  #draw(layers) {
    const outline = this.#hasOutline && this.channels.outlineColor;
    paint(this.#canvas, this.#picture, layers, { zoom: ZOOMS[this.#zoom], outline });
    fill(
      this.#legend,
      !this.channels.view.isColour && layers.map((own) => el("span", {}, swatch(own.color), own.name)),
    );
  }

  #marker(name, score) {
    const alone = [this.channels.layer(name, "#ffffff")];
    const canvas = el("canvas", { width: 144, height: 144 });
    paint(canvas, this.#picture, alone, { zoom: 2.4, outline: this.#hasOutline && "#ffc400" });
    const level = el("i.level", { style: { width: `${Math.min(Math.max(score / 4, 0), 1) * 100}%` } });
    return button([canvas, level, el("span.name", {}, name)], () => this.channels.toggle(name), {
      title: `${name}: ${score.toFixed(1)} standard deviations above the typical cell. Click to show it for every cell.`,
      // Not on entering, which the next cell's strip would also cause under a resting pointer.
      onpointermove: (event) => (event.movementX || event.movementY) && this.#draw(alone),
      onpointerleave: () => this.#draw(this.channels.layers(this.#picture)),
    });
  }
}
