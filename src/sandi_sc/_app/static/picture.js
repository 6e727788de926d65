// Colouring a cell's planes on a canvas.
import { el, unpack } from "./dom.js";

const THUMBNAIL = 200;

const colorBytes = (hex) => Uint8Array.from(hex.match(/\w\w/g), (pair) => parseInt(pair, 16));

/** Turn "#rrggbbaa" into one pixel of an ImageData. */
export const colorWord = (hex) => new Uint32Array(colorBytes(hex).buffer)[0];

export function unpackPicture(sent) {
  const planes = new Map(sent.planes.map(([name, values]) => [name, unpack(values, Float32Array)]));
  return { ...sent, planes, outline: unpack(sent.outline, Int32Array), drawn: new Map() };
}

/** Add up layers of {name, color, low, high}, enlarged `zoom` times about the cell. */
export function paint(canvas, picture, layers, { zoom = 1, outline = null } = {}) {
  const { side } = picture;
  const pixels = new ImageData(side, side);
  for (const { name, color, low, high } of layers) {
    const plane = picture.planes.get(name) ?? [];
    const [red, green, blue] = colorBytes(color);
    for (let i = 0; i < plane.length; i++) {
      if (Number.isNaN(plane[i])) continue; // Beyond the image, where the canvas' own ground shows.
      const strength = Math.min(Math.max((plane[i] - low) / (high - low) || 0, 0), 1);
      pixels.data[4 * i] += red * strength;
      pixels.data[4 * i + 1] += green * strength;
      pixels.data[4 * i + 2] += blue * strength;
      pixels.data[4 * i + 3] = 255;
    }
  }
  const context = canvas.getContext("2d");
  const size = canvas.width * zoom;
  const corner = (canvas.width - size) / 2;
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.drawImage(canvasOf(pixels), corner, corner, size, size);
  context.imageSmoothingQuality = size < picture.outlineSide ? "medium" : "low";
  if (outline) context.drawImage(outlineLayer(picture, outline, canvas.width < THUMBNAIL), corner, corner, size, size);
}

/** Draw the outline once in each style: bold, or with a shadow that keeps it visible on a cell of its colour. */
function outlineLayer(picture, color, isBold) {
  const { outline, outlineSide: side, drawn } = picture;
  if (!drawn.has(color + isBold)) {
    const words = new Uint32Array(side * side);
    const [line, shadow] = [colorWord(`${color}ff`), colorWord(color === "#111111" ? "#ffffff50" : "#00000070")];
    for (const at of outline) for (const step of [-side, -1, 1, side]) words[at + step] = isBold ? line : shadow;
    for (const at of outline) words[at] = line;
    drawn.set(color + isBold, canvasOf(new ImageData(new Uint8ClampedArray(words.buffer), side)));
  }
  return drawn.get(color + isBold);
}

function canvasOf(pixels) {
  const canvas = el("canvas", { width: pixels.width, height: pixels.height });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}
