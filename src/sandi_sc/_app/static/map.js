// One image's cells as dots in their types' colours. Scroll zooms, dragging pans, and a click picks a cell.
import { choice, coalesced, el, fill, unpack } from "./dom.js";
import { colorWord } from "./picture.js";

const NO_TYPE = "#6b7280";

export class TissueMap {
  #canvas = el("canvas", { role: "img", "aria-label": "Tissue map" });
  #ring = el("i.ring", { hidden: true });
  #bar = el("div.bar");
  #cells = null;
  #place = null;
  #colors = new Map();
  #image = 0;
  #view = null;
  #frame = 0;

  constructor(call, images, messages, onPick) {
    Object.assign(this, { call, images, messages, onPick });
    this.node = el("div.map", {}, this.#bar, el("div.sheet", {}, this.#canvas, this.#ring));
    new ResizeObserver(() => this.#redraw()).observe(this.#canvas);
    this.#listen();
    this.#showImage(0);
  }

  refresh = coalesced(() =>
    this.messages.attempt(async () => {
      const image = this.#image;
      const sent = await this.call("tissue", { image });
      if (image !== this.#image) return;
      this.#cells = { ...sent, centres: unpack(sent.centres, Float32Array), codes: unpack(sent.codes, Int16Array) };
      this.#redraw();
    }),
  );

  setTypes(types) {
    this.#colors = new Map(types.map((own) => [own.name, own.color]));
  }

  /** Ring a cell, turning to its image. */
  mark(place) {
    this.#place = place;
    if (place.image !== this.#image) this.#showImage(place.image);
    this.#moveRing();
  }

  #showImage(image) {
    [this.#image, this.#cells, this.#view] = [image, null, null];
    delete this.#canvas.dataset.cells;
    const names = this.images.map((own, index) => [index, own.name]);
    const hint = el("span.muted", {}, "Click a cell to correct it. Scroll to zoom.");
    fill(this.#bar, names.length > 1 && choice("Image on the map", names, image, (own) => this.#showImage(own)), hint);
    this.refresh();
  }

  /** The scale and offset from the image's pixels to the canvas; until the user moves it, the whole image. */
  get #shown() {
    const [height, width] = this.images[this.#image].shape;
    const { clientWidth, clientHeight } = this.#canvas;
    const scale = Math.min(clientWidth / width, clientHeight / height);
    return this.#view ?? { scale, x: (clientWidth - scale * width) / 2, y: (clientHeight - scale * height) / 2 };
  }

  #listen() {
    let travelled = null;
    const on = (name, listener) => this.#canvas.addEventListener(name, listener, { passive: false });
    on("pointerdown", (event) => {
      travelled = 0;
      this.#canvas.setPointerCapture(event.pointerId);
    });
    on("pointermove", ({ movementX, movementY }) => {
      if (travelled === null) return;
      travelled += Math.hypot(movementX, movementY);
      const { scale, x, y } = this.#shown;
      this.#view = { scale, x: x + movementX, y: y + movementY };
      this.#redraw();
    });
    on("pointerup", (event) => {
      if (travelled !== null && travelled < 4) this.messages.attempt(() => this.#pick(event));
      travelled = null;
    });
    on("wheel", (event) => {
      event.preventDefault();
      const { scale, x, y } = this.#shown;
      const factor = Math.min(Math.exp(-event.deltaY / 400), 20 / scale);
      const [height, width] = this.images[this.#image].shape;
      const fits =
        scale * factor * width < this.#canvas.clientWidth && scale * factor * height < this.#canvas.clientHeight;
      const [left, top] = [event.offsetX, event.offsetY];
      this.#view = fits ? null : { scale: scale * factor, x: left + (x - left) * factor, y: top + (y - top) * factor };
      this.#redraw();
    });
  }

  async #pick({ offsetX, offsetY }) {
    if (!this.#cells) return;
    const { centres, diameter } = this.#cells;
    const { scale, x, y } = this.#shown;
    let [index, nearest] = [-1, Math.max(12, 3 * diameter * scale)];
    for (let i = 0; i < centres.length / 2; i++) {
      const distance = Math.hypot(x + centres[2 * i] * scale - offsetX, y + centres[2 * i + 1] * scale - offsetY);
      if (distance < nearest) [index, nearest] = [i, distance];
    }
    if (index >= 0) this.onPick(await this.call("cell_at", { image: this.#image, index }));
  }

  #redraw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    const canvas = this.#canvas;
    if (!this.#cells || !canvas.clientWidth || !canvas.clientHeight) return;
    const ratio = devicePixelRatio;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((own) => Math.round(own * ratio));
    Object.assign(canvas, { width, height });
    const { centres, codes, types, diameter } = this.#cells;
    const [scale, x, y] = ["scale", "x", "y"].map((name) => this.#shown[name] * ratio);
    const colors = types.map((name) => this.#colors.get(name) ?? NO_TYPE);
    const words = colors.map((own) => colorWord(`${own}ff`));
    const context = canvas.getContext("2d");
    const radius = 0.5 * diameter * scale;
    // A canvas is slow to fill 100,000 shapes, so dots too small to be round are set as pixels.
    const pixels = radius < 1.5 ? new Uint32Array(width * height) : null;
    const side = Math.max(1, Math.round(2 * radius));
    for (let i = 0; i < codes.length; i++) {
      const [left, top] = [x + centres[2 * i] * scale, y + centres[2 * i + 1] * scale];
      if (left < 0 || top < 0 || left >= width || top >= height) continue;
      if (pixels) {
        const start = Math.floor(top) * width + Math.min(Math.floor(left), width - side);
        for (let row = 0; row < side; row++)
          pixels.fill(words[codes[i]], start + row * width, start + row * width + side);
      } else {
        context.fillStyle = colors[codes[i]];
        context.beginPath();
        context.arc(left, top, radius, 0, 2 * Math.PI);
        context.fill();
      }
    }
    if (pixels) context.putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), width), 0, 0);
    canvas.dataset.cells = codes.length;
    this.#moveRing();
  }

  #moveRing() {
    this.#ring.hidden = this.#place?.image !== this.#image;
    if (this.#ring.hidden) return;
    const { scale, x, y } = this.#shown;
    Object.assign(this.#ring.style, {
      left: `${x + this.#place.at[0] * scale}px`,
      top: `${y + this.#place.at[1] * scale}px`,
    });
  }
}
