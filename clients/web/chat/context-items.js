// What goes with a prompt besides its text: images, files and a terminal's output.

import { button, element, icon, labelled } from "./dom.js";
import { unmasked } from "./words.js";

/** @import { ContextItem } from "./protocol.js" */

const largestImageMiB = 32;
const thumbnailPixels = 32;

/**
 * @param {File} file
 * @returns {Promise<ContextItem>}
 */
export function readImage(file) {
  return new Promise((resolve, reject) => {
    const { name, type: mimeType, size } = file;
    if (!mimeType.startsWith("image/"))
      throw new Error(`${name} is not an image. To send a file of the project, name it with @.`);
    if (size > largestImageMiB * 2 ** 20)
      throw new Error(`${name} is over ${largestImageMiB} MiB. Send a smaller image.`);
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`${name} could not be read.`));
    reader.onload = () => {
      const url = /** @type {string} */ (reader.result);
      resolve({ name, mimeType, data: url.slice(url.indexOf(",") + 1) });
    };
    reader.readAsDataURL(file);
  });
}

/**
 * A canvas, since the page's policy lets it load no image from data.
 * @param {string} data In base64.
 */
function renderThumbnail(data) {
  const size = thumbnailPixels;
  const canvas = Object.assign(element("canvas", "thumbnail"), { width: size, height: size });
  const draw = async () => {
    const text = atob(data);
    const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
    const image = await createImageBitmap(new Blob([bytes]));
    const side = Math.min(image.width, image.height);
    canvas.getContext("2d")?.drawImage(image, 0, 0, side, side, 0, 0, size, size);
  };
  draw().catch(() => canvas.replaceWith(icon("file")));
  return canvas;
}

/** @param {ContextItem} item */
function labelOf({ name, uri = "", range, data }) {
  const lines = range ? `:${range.start.line + 1}` : "";
  const file = uri.slice(uri.lastIndexOf("/") + 1);
  return unmasked(name || (file ? file + lines : data ? "image" : uri));
}

/**
 * @param {ContextItem} item
 * @param {() => void} remove
 */
export function renderItem(item, remove) {
  const label = labelOf(item);
  const picture = item.data ? renderThumbnail(item.data) : icon(item.uri ? "file" : "terminal");
  return labelled(button("chip", remove, picture, label, icon("cross")), `Remove ${label}`);
}
